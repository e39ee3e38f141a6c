{{- if .Values.node.enabled }}
{{- $node := .Values.node }}
{{- $onHost := ne $node.preset "cilium" }}
{{- $usesLock := and $onHost (not (has $node.rules (list "nft" "iptables-nft"))) }}
{{- $admin := include "dnsweir.node.adminAddress" . }}
{{- $probe := dict "port" (int $node.adminPort) }}
{{- if not (has $admin (list "0.0.0.0" "::")) }}
{{- if not $onHost }}{{ fail "With the cilium preset, kubelet cannot probe that node.adminAddress. Leave it empty." }}{{ end }}
{{- $_ := set $probe "host" $admin }}
{{- end }}
{{- if and (eq $node.preset "ipvs") (not $node.localAddresses) }}
{{- fail "The ipvs preset needs an address in node.localAddresses, for kubelet's clusterDNS to name." }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "dnsweir.node.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "dnsweir.node.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "dnsweir.node.selectorLabels" . | nindent 6 }}
  minReadySeconds: {{ $node.minReadySeconds | int }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ $node.maxSurge }}
      maxUnavailable: 0
  template:
    metadata:
      labels:
        {{- include "dnsweir.node.labels" . | nindent 8 }}
        dnsweir/inject: "false"
        {{- with $node.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $node.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      hostNetwork: {{ $onHost }}
      dnsPolicy: {{ $node.dnsPolicy }}
      serviceAccountName: {{ include "dnsweir.node.name" . }}
      automountServiceAccountToken: {{ $node.watchApi | default false }}
      {{- $optional := pick $node "priorityClassName" "tolerations" "nodeSelector" "affinity" "dnsConfig" }}
      {{- $_ := set $optional "securityContext" $node.podSecurityContext }}
      {{- $_ = set $optional "imagePullSecrets" .Values.imagePullSecrets }}
      {{- range $key, $value := $optional }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: dnsweir
          image: {{ include "dnsweir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - node
            {{- include "dnsweir.node.presetArgs" . | nindent 12 }}
            - --cluster-domain={{ include "dnsweir.clusterDomain" . }}
            - {{ printf "--admin=%s:%d" (contains ":" $admin | ternary (printf "[%s]" $admin) $admin) (int $node.adminPort) | quote }}
            - --ready-file=/run/dnsweir/ready
            {{- if $node.watchApi }}
            - --watch-api
            - --node-name=$(NODE_NAME)
            {{- end }}
            {{- with include "dnsweir.node.configArgs" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- with $node.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if or (not $onHost) $node.watchApi $node.extraEnv }}
          env:
            {{- if not $onHost }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- end }}
            {{- if $node.watchApi }}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- end }}
            {{- with $node.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- if $onHost }}
          # No ports: on the host's network they would be host ports, and keep a new pod from starting beside the old.
          {{- else }}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
          {{- end }}
          # A file, since during a rollout the old pod can answer a request that was meant for the new one.
          startupProbe:
            exec: {command: [test, -e, /run/dnsweir/ready]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /ready
              {{- toYaml $probe | nindent 14 }}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /health
              {{- toYaml $probe | nindent 14 }}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if not $onHost }}
              add: [NET_BIND_SERVICE]
              {{- else if not $usesLock }}
              add: [NET_BIND_SERVICE, NET_ADMIN]
              {{- else }}
              # The last two are for iptables-legacy: its raw socket, and its lock file, which is root's.
              add: [NET_BIND_SERVICE, NET_ADMIN, NET_RAW, DAC_OVERRIDE]
              {{- end }}
          {{- with $node.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: run, mountPath: /run/dnsweir}
            {{- if $usesLock }}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
            {{- end }}
            {{- with $node.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if $usesLock }}
        - name: xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
        {{- end }}
        {{- with $node.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
