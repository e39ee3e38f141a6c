# The node cache for kube-proxy in iptables mode. An overlay names the image: see docs/kubernetes.md.
# It has to stay in kube-system, where kubelet tells it the ClusterIPs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - node.yaml
