{{- $name := include "gateway.admissionName" . }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "gateway.name" .) -}}
# The gateway fills in `webhooks`, with its own certificate. The chart owns the object so that
# uninstalling removes it: a fail-closed webhook left behind would block device pods.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
---
{{ .Files.Get "files/admission-policy.yaml" | replace "__NAME__" (quote $name) | replace "__GATEWAY_USER__" (toJson $user) }}
