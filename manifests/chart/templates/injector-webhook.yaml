{{- if .Values.injector.enabled }}
{{- if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "injector.enabled needs Kubernetes 1.29 or later, and this is %s. The injected container is a native sidecar (an init container with restartPolicy: Always); an older cluster would wait for it to exit, and the pod would never start. Upgrade the cluster, or use node.enabled alone. For helm template, pass --kube-version." .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $injector := .Values.injector }}
{{- $name := printf "%s-injector" (include "dnsweir.fullname" .) }}
{{- /* No caBundle here: the replicas, or cert-manager, fill it in, and an upgrade leaves alone what it never set. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "dnsweir.labels" (dict "root" $ "component" "injector") | nindent 4 }}
  {{- if $injector.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- /* The first is for the pods of labelled namespaces, the second for labelled pods in all others. */}}
  {{- range $by := list "namespace" "pod" }}
  - name: {{ $by }}.{{ $name }}.{{ $.Release.Namespace }}.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $injector.failurePolicy }}
    timeoutSeconds: {{ $injector.timeoutSeconds }}
    # Containers that a later webhook adds need the sidecar's resolv.conf too.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        path: {{ eq $by "namespace" | ternary "/inject" "/inject-labelled" }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ prepend ($injector.excludeNamespaces | default list) "kube-system" | uniq | toJson }}
        - {key: dnsweir-injection, operator: {{ eq $by "namespace" | ternary "In" "NotIn" }}, values: [enabled]}
    objectSelector:
      matchExpressions:
        - {key: dnsweir/inject, operator: NotIn, values: ["false"]}
        {{- if eq $by "pod" }}
        - {key: dnsweir/inject, operator: Exists}
        {{- end }}
  {{- end }}
{{- end }}
