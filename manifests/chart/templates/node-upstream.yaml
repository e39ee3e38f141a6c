{{- if and .Values.node.enabled (ne .Values.node.preset "ipvs") }}
{{- $dns := .Values.clusterDns }}
{{- $found := include "dnsweir.clusterDnsSpec" . | fromJson }}
{{- $targets := dict }}
{{- range $found.ports }}
{{- if eq (int .port) 53 }}{{ $_ := set $targets .protocol .targetPort }}{{ end }}
{{- end }}
# The cache's own way to cluster DNS, whose first ClusterIP it takes over.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dnsweir.upstreamService" . }}
  namespace: {{ $dns.namespace }}
  labels:
    {{- include "dnsweir.labels" (dict "root" . "component" "upstream") | nindent 4 }}
spec:
  {{- with include "dnsweir.upstreamIp" . }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- $dns.selector | default $found.selector | default (dict "k8s-app" "kube-dns") | toYaml | nindent 4 }}
  ports:
    - {name: dns, port: 53, protocol: UDP, targetPort: {{ $dns.targetPort | default $targets.UDP | default 53 }}}
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: {{ $dns.targetPort | default $targets.TCP | default 53 }}}
{{- end }}
