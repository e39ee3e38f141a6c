{{/*
Once the cache answers on the ClusterIP of cluster DNS, it needs another way to the pods behind it: a second Service,
the upstream. The cache has to know both addresses without asking the API.

In the namespace of cluster DNS, kubelet gives every container both as variables, which it also expands in arguments.
From any other namespace they are written into the manifests, so the upstream's is chosen here.
*/}}

{{/* Not "dnsweir-...": kubelet would make DNSWEIR_* variables of that. */}}
{{- define "dnsweir.upstreamService" -}}
kube-dns-{{ include "dnsweir.fullname" . }}
{{- end -}}

{{- define "dnsweir.besideClusterDns" -}}
{{- if eq .Release.Namespace .Values.clusterDns.namespace }}true{{ end -}}
{{- end -}}

{{/* The spec of cluster DNS's Service as JSON, which is empty where there is no cluster to ask. */}}
{{- define "dnsweir.clusterDnsSpec" -}}
{{- $dns := .Values.clusterDns -}}
{{- $service := lookup "v1" "Service" $dns.namespace $dns.service -}}
{{- if and (not $service) (not $dns.ip) (lookup "v1" "Service" "default" "kubernetes") -}}
  {{- fail (printf "There is no Service %s in %s. Set clusterDns.service and clusterDns.namespace to the Service that pods use for DNS (it is coredns under kubespray)." $dns.service $dns.namespace) -}}
{{- end -}}
{{- $service.spec | default dict | toJson -}}
{{- end -}}

{{- define "dnsweir.clusterDnsIp" -}}
{{- $dns := .Values.clusterDns -}}
{{- $found := (include "dnsweir.clusterDnsSpec" . | fromJson).clusterIP -}}
{{- if $dns.ip -}}
  {{- $dns.ip -}}
{{- else if include "dnsweir.besideClusterDns" . -}}
  $({{ $dns.service | upper | replace "-" "_" }}_SERVICE_HOST)
{{- else -}}
  {{- $found | default "10.96.0.10" -}}
{{- end -}}
{{- end -}}

{{/*
The upstream's ClusterIP, or nothing where the API server may pick it. A chosen one is the first that is free near
cluster DNS's, among the low addresses that the API server hands out last.
*/}}
{{- define "dnsweir.upstreamIp" -}}
{{- $dns := .Values.clusterDns -}}
{{- $ip := $dns.upstreamIp -}}
{{- if and (not $ip) (not (include "dnsweir.besideClusterDns" .)) -}}
  {{- $ip = lookup "v1" "Service" $dns.namespace (include "dnsweir.upstreamService" .) | dig "spec" "clusterIP" "" -}}
  {{- if not $ip -}}
    {{- $near := include "dnsweir.clusterDnsIp" . -}}
    {{- $taken := list $near -}}
    {{- range (lookup "v1" "Service" "" "").items -}}
      {{- $taken = concat $taken (.spec.clusterIPs | default list) -}}
    {{- end -}}
    {{- range concat (untilStep 11 17 1) (untilStep 9 1 -1) -}}
      {{- $candidate := regexReplaceAll "[0-9a-fA-F]+$" $near (toString .) -}}
      {{- if and (not $ip) (not (has $candidate $taken)) }}{{ $ip = $candidate }}{{ end -}}
    {{- end -}}
    {{- $ip = required (printf "No ClusterIP near %s is free. Set clusterDns.upstreamIp to one that is, or install into %s." $near $dns.namespace) $ip -}}
  {{- end -}}
{{- end -}}
{{- $ip -}}
{{- end -}}
