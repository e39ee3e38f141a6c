{{- if .Values.injector.enabled }}
{{- $name := printf "%s-injector" (include "dnsweir.fullname" .) }}
{{- $labels := include "dnsweir.labels" (dict "root" $ "component" "injector") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
{{- $readLimits := ne (toString .Values.injector.readLimits) "false" }}
{{- if or $readLimits (not .Values.injector.certManager.enabled) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  {{- if not .Values.injector.certManager.enabled }}
  # To keep its own caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
  {{- if $readLimits }}
  # To fit each sidecar to its namespace.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
