{{- if .Values.injector.enabled }}
{{- $injector := .Values.injector }}
{{- $sidecar := $injector.sidecar }}
{{- /* Values that are reused from an earlier release lack readLimits. */}}
{{- $readLimits := ne (toString $injector.readLimits) "false" }}
{{- $name := printf "%s-injector" (include "dnsweir.fullname" .) }}
{{- $component := dict "root" $ "component" "injector" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "dnsweir.labels" $component | nindent 4 }}
spec:
  replicas: {{ $injector.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "dnsweir.selectorLabels" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dnsweir.labels" $component | nindent 8 }}
        # The webhook must be able to start while it is down.
        dnsweir/inject: "false"
      {{- with $injector.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ or $readLimits (not $injector.certManager.enabled) }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with $injector.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") ($injector.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with $injector.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $injector.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "dnsweir.selectorLabels" $component | nindent 14 }}
      containers:
        - name: injector
          image: {{ include "dnsweir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - injector
            - --listen=:{{ $injector.port }}
            - --admin=:9254
            {{- if not $readLimits }}
            - --read-limits=false
            {{- end }}
            {{- if $injector.certManager.enabled }}
            - --tls-cert=/run/tls/tls.crt
            - --tls-key=/run/tls/tls.key
            {{- else }}
            - --webhook-config={{ $name }}
            - --certificate-lifetime={{ int64 $injector.certificateLifetimeSeconds }}
            {{- end }}
            - {{ printf "--image=%s" (include "dnsweir.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range $sidecar.imagePullSecrets }}
            - {{ printf "--image-pull-secret=%s" . | quote }}
            {{- end }}
            - --firewall={{ $sidecar.firewall }}
            - --shortcut={{ $sidecar.shortcut }}
            {{- with include "dnsweir.sidecar.patternArgs" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- range $kind, $amounts := $sidecar.resources }}
            {{- range $resource, $amount := $amounts }}
            - {{ printf "--%s-%s=%v" $resource (trimSuffix "s" $kind) $amount | quote }}
            {{- end }}
            {{- end }}
            {{- range $sidecar.extraArgs }}
            - {{ printf "--sidecar-arg=%s" . | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $injector.port }}}
            - {name: metrics, containerPort: 9254}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml $injector.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if $injector.certManager.enabled }}
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $name }}-tls}
      {{- end }}
{{- if gt (int $injector.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "dnsweir.labels" $component | nindent 4 }}
spec:
  minAvailable: 1
  # A replica that does not work is no reason to hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dnsweir.selectorLabels" $component | nindent 6 }}
{{- end }}
{{- end }}
