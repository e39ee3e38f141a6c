{{- define "dnsweir.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Short enough that the longest name built on it stays within 63 characters. */}}
{{- define "dnsweir.fullname" -}}
{{- $name := include "dnsweir.name" . -}}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $full | replace "." "-" | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{/* Both take (dict "root" $ "component" NAME). */}}
{{- define "dnsweir.selectorLabels" -}}
app.kubernetes.io/name: {{ include "dnsweir.name" .root | quote }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end -}}

{{- define "dnsweir.labels" -}}
{{ include "dnsweir.selectorLabels" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end -}}

{{- define "dnsweir.image" -}}
{{- $image := .Values.image -}}
{{- $image.repository }}:{{ include "dnsweir.text" ($image.tag | default .Chart.AppVersion) -}}
{{- with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* A scalar as text. Helm reads a file's numbers as floats, and would print a million as 1e+06. */}}
{{- define "dnsweir.text" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else }}{{ . }}{{ end -}}
{{- end -}}

{{- define "dnsweir.clusterDomain" -}}
{{- if .Values.clusterDomain -}}
  {{- .Values.clusterDomain | trimSuffix "." -}}
{{- else -}}
  {{- $corefile := lookup "v1" "ConfigMap" .Values.clusterDns.namespace "coredns" | dig "data" "Corefile" "" -}}
  {{- $line := regexFind `(?m)^[ \t]*kubernetes[ \t]+[A-Za-z0-9.-]+` $corefile -}}
  {{- $zone := regexFind `\S+$` $line | trimSuffix "." -}}
  {{- and (ne $zone "") (not (hasSuffix ".arpa" $zone)) | ternary $zone "cluster.local" -}}
{{- end -}}
{{- end -}}
