# Rendered from the chart by `npm run manifests`, with node.preset=iptables. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dnsweir-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: "dnsweir"
    app.kubernetes.io/instance: "dnsweir"
    app.kubernetes.io/component: node
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
# The cache's own way to cluster DNS, whose first ClusterIP it takes over.
apiVersion: v1
kind: Service
metadata:
  name: kube-dns-dnsweir
  namespace: kube-system
  labels:
    app.kubernetes.io/name: "dnsweir"
    app.kubernetes.io/instance: "dnsweir"
    app.kubernetes.io/component: upstream
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    k8s-app: kube-dns
  ports:
    - {name: dns, port: 53, protocol: UDP, targetPort: 53}
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: 53}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dnsweir-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: "dnsweir"
    app.kubernetes.io/instance: "dnsweir"
    app.kubernetes.io/component: node
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "dnsweir"
      app.kubernetes.io/instance: "dnsweir"
      app.kubernetes.io/component: node
  minReadySeconds: 3
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "dnsweir"
        app.kubernetes.io/instance: "dnsweir"
        app.kubernetes.io/component: node
        app.kubernetes.io/version: "0.1.0"
        dnsweir/inject: "false"
    spec:
      hostNetwork: true
      dnsPolicy: Default
      serviceAccountName: dnsweir-node
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - operator: Exists
      containers:
        - name: dnsweir
          image: "localhost/dnsweir:dev"
          imagePullPolicy: IfNotPresent
          args:
            - node
            - --rules=auto
            - "--listen=169.254.20.10"
            - "--listen=$(KUBE_DNS_SERVICE_HOST)"
            - --cluster-dns-service=kube-dns-dnsweir
            - --cluster-domain=cluster.local
            - "--admin=0.0.0.0:9253"
            - --ready-file=/run/dnsweir/ready
            - "--firewall=enforce"
            - "--upstream=cluster"
            - "--upstream=resolv.conf"
          # No ports: on the host's network they would be host ports, and keep a new pod from starting beside the old.
          # A file, since during a rollout the old pod can answer a request that was meant for the new one.
          startupProbe:
            exec: {command: [test, -e, /run/dnsweir/ready]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /ready
              port: 9253
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /health
              port: 9253
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The last two are for iptables-legacy: its raw socket, and its lock file, which is root's.
              add: [NET_BIND_SERVICE, NET_ADMIN, NET_RAW, DAC_OVERRIDE]
          resources:
            limits:
              memory: 192Mi
            requests:
              cpu: 25m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: run, mountPath: /run/dnsweir}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
