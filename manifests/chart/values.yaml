# docs/kubernetes.md explains these values. On a kubeadm-like cluster, only the image has to be set.

image:
  # The defaults name what `npm run image` builds, for nodes that it was loaded into.
  repository: localhost/dnsweir
  tag: dev
  # sha256:..., which then pins the image.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry-login}].
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# Empty: as CoreDNS's Corefile has it, or else cluster.local.
clusterDomain: ""

# CoreDNS or kube-dns, as it runs today.
clusterDns:
  namespace: kube-system
  service: kube-dns
  # The labels of its pods, and the port that they listen on. Empty: as that Service has them, or else
  # k8s-app=kube-dns and 53.
  selector: {}
  targetPort: ""
  # The ClusterIP of that Service, and the one of the second Service that the chart makes for the same pods.
  # Both are found unless you run `helm template` for another namespace than the one above. That assumes
  # 10.96.0.10 and 10.96.0.11.
  ip: ""
  upstreamIp: ""

# The cache on every node.
node:
  enabled: true
  # iptables: kube-proxy in iptables or nftables mode. Pods and kubelet stay as they are.
  # ipvs:     kube-proxy in IPVS mode. kubelet's clusterDNS has to name localAddresses.
  # cilium:   Cilium in place of kube-proxy, with local redirect policies turned on.
  preset: iptables
  # Where the node, and pods that are pointed there, reach the cache.
  localAddresses: [169.254.20.10]
  # auto, iptables, iptables-nft, iptables-legacy or nft.
  rules: auto
  # For /metrics, /health and /ready. Empty: every address, in the family of cluster DNS. 127.0.0.1 keeps them on the node.
  adminAddress: ""
  adminPort: 9253
  # Follow namespaces, Services, EndpointSlices, StatefulSets and the node's pods, with a read-only ClusterRole.
  watchApi: true
  # Answer repeats from the kernel (Linux 6.6). This adds the capabilities BPF and NET_ADMIN. See docs/kernel-cache.md.
  kernelCache: false

  # Anything that the config file takes. It goes into the pod template, so a change rolls out node by node.
  # Helm sorts a map's keys, so write a list where the order counts, as in rewrite.
  # Injected sidecars take allow and deny from here too, and from their namespace's scope.
  config:
    # Cluster DNS first, so that its hosts and rewrites keep working. The node's resolvers when it cannot be reached.
    upstream: [cluster, resolv.conf]
    # audit denies nothing, and reports what enforce would change.
    firewall: enforce
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

  # Default gives dnsweir the node's resolv.conf, with its nameservers and suffixes. dnsConfig adds to that.
  dnsPolicy: Default
  dnsConfig: {}
  # kubelet's resolvConf, which a second container follows, since a pod's own copy never changes.
  # auto: /etc/resolv.conf or systemd-resolved's file. A path: that file. pod: follow nothing, and mount nothing.
  resolvConf: auto
  # The node's directory that keeps the audit and the remembered names across a reboot.
  # auto: /var/lib/dnsweir-node/NAMESPACE/NAME. A path: that directory. none: keep nothing on the node.
  # Your own config.state-file is kept there too, unless it is on a volume that you mount. If extraArgs or extraEnv
  # names a state file or a config file, the chart sets none.
  stateDirectory: auto

  # The cache sizes itself to the memory limit. A CPU limit would stall every lookup on the node.
  resources:
    requests: {cpu: 25m, memory: 64Mi}
    limits: {memory: 192Mi}
  priorityClassName: system-node-critical
  tolerations: [{operator: Exists}]
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # Two pods can share a port only if they run as the same user, so a rollout cannot change runAsUser.
  # seLinuxOptions here replace the chart's, which are spc_t for the dnsweir container alone.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  # How many nodes a rollout works on at once. Each has its new pod serving before the old one leaves.
  maxSurge: 10%
  # About how long a new pod has to pass its readiness probe before it counts as ready, and the old one leaves.
  minReadySeconds: 3

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
# The alerts of docs/monitoring.md. An empty namespace is the release's.
prometheusRule:
  enabled: false
  namespace: ""
  labels: {}
# A ConfigMap with the dashboard, for Grafana's sidecar to find by these labels.
dashboard:
  enabled: false
  namespace: ""
  labels: {grafana_dashboard: "1"}

injector:
  # The webhook that adds dnsweir to pods as a sidecar. Needs Kubernetes 1.29. See docs/sidecar.md.
  enabled: false
  replicas: 2
  # Ignore: pods start without the sidecar while the webhook is down. Fail: they wait for it.
  failurePolicy: Ignore
  timeoutSeconds: 5
  # Private GKE clusters let the control plane reach pods on 443 and 10250 only.
  port: 10250
  # Never injected, whatever their labels. kube-system is always among them.
  excludeNamespaces: []
  # List LimitRanges and ResourceQuotas, so that the sidecar never makes a pod Forbidden.
  readLimits: true
  # The life of the certificates that the webhook makes for itself. Each is renewed halfway.
  certificateLifetimeSeconds: 2592000
  certManager:
    # Take the certificate from cert-manager instead.
    enabled: false
    # An issuer that fills in ca.crt, such as {kind: ClusterIssuer, name: internal}. Empty: a CA made for the webhook.
    issuerRef: {}
  # Defaults for every injected sidecar. A pod's dnsweir/* annotations override them.
  sidecar:
    firewall: enforce
    shortcut: nxdomain
    # Added to those of node.config.
    allow: []
    deny: []
    resources:
      requests: {cpu: 10m, memory: 64Mi}
      limits: {memory: 128Mi}
    # More flags of `dnsweir serve`, such as --cluster-cidr=10.244.0.0/16.
    extraArgs: []
    # Names of pull secrets to add to each injected pod. They must exist in its namespace.
    imagePullSecrets: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 192Mi}
  priorityClassName: ""
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
