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
    - {name: metrics, port: {{ (include "dnsweir.node.admin" . | fromJson).port | int }}, protocol: TCP}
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
{{- if and .Values.node.enabled (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "dnsweir.node.name" . }}
  namespace: {{ .Values.prometheusRule.namespace | default .Release.Namespace }}
  labels:
    {{- include "dnsweir.node.labels" . | fromYaml | merge (dict) (.Values.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if and .Values.node.enabled (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dnsweir.fullname" . }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace }}
  labels:
    {{- include "dnsweir.node.labels" . | fromYaml | merge (dict) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  dnsweir.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
