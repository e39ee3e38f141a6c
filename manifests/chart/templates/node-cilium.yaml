{{- if and .Values.node.enabled (eq .Values.node.preset "cilium") }}
{{- if not (include "dnsweir.besideClusterDns" .) }}
{{- fail (printf "Install the cilium preset into %s: Cilium redirects a Service only to pods of the same namespace." .Values.clusterDns.namespace) }}
{{- end }}
apiVersion: cilium.io/v2
kind: CiliumLocalRedirectPolicy
metadata:
  name: {{ include "dnsweir.node.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "dnsweir.node.labels" . | nindent 4 }}
spec:
  redirectFrontend:
    serviceMatcher:
      serviceName: {{ .Values.clusterDns.service }}
      namespace: {{ .Release.Namespace }}
  redirectBackend:
    localEndpointSelector:
      matchLabels:
        {{- include "dnsweir.node.selectorLabels" . | nindent 8 }}
    toPorts:
      - {name: dns, port: "53", protocol: UDP}
      - {name: dns-tcp, port: "53", protocol: TCP}
{{- end }}
