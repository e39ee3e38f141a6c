{{- define "dnsweir.node.name" -}}
{{ include "dnsweir.fullname" . }}-node
{{- end -}}

{{- define "dnsweir.node.labels" -}}
{{ include "dnsweir.labels" (dict "root" . "component" "node") }}
{{- end -}}

{{- define "dnsweir.node.selectorLabels" -}}
{{ include "dnsweir.selectorLabels" (dict "root" . "component" "node") }}
{{- end -}}

{{- define "dnsweir.node.adminAddress" -}}
{{- $dnsIp := .Values.clusterDns.ip | default (include "dnsweir.clusterDnsSpec" . | fromJson).clusterIP | default "" -}}
{{- .Values.node.adminAddress | default (contains ":" $dnsIp | ternary "::" "0.0.0.0") -}}
{{- end -}}

{{/* The flags that place the cache between pods and cluster DNS: all that the presets differ in. */}}
{{- define "dnsweir.node.presetArgs" -}}
{{- $node := .Values.node -}}
{{- if eq $node.preset "cilium" -}}
- --listen=$(POD_IP)
- --interface=none
- --rules=none
{{- else -}}
- --rules={{ $node.rules }}
{{- range $node.localAddresses }}
- {{ printf "--listen=%s" . | quote }}
{{- end }}
{{- end }}
{{- if eq $node.preset "iptables" }}
- {{ printf "--listen=%s" (include "dnsweir.clusterDnsIp" .) | quote }}
{{- end }}
{{- if eq $node.preset "ipvs" }}
- {{ printf "--cluster-dns=%s" (include "dnsweir.clusterDnsIp" .) | quote }}
{{- else if include "dnsweir.upstreamIp" . }}
- {{ printf "--cluster-dns=%s" (include "dnsweir.upstreamIp" .) | quote }}
{{- else }}
- --cluster-dns-service={{ include "dnsweir.upstreamService" . }}
{{- end }}
{{- end -}}

{{/* node.config as flags. kubelet reads $$ as $, which keeps it from expanding anything in a rewrite. */}}
{{- define "dnsweir.node.configArgs" -}}
{{- range $key, $value := .Values.node.config }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
- {{ printf "--%s=%s" $key (include "dnsweir.text" .) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end -}}
