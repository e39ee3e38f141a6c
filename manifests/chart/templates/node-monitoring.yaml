{{- if and .Values.node.enabled .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dnsweir.node.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "dnsweir.node.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "dnsweir.node.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.node.adminPort | int }}, protocol: TCP}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dnsweir.node.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "dnsweir.node.labels" . | fromYaml | merge (dict) (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "dnsweir.node.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
