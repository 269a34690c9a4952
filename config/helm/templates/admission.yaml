{{- $name := include "gateway.admissionName" . }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "gateway.name" .) -}}
{{ .Files.Get "files/admission-policy.yaml" | replace "__NAME__" (quote $name) | replace "__GATE_NAME__" (printf "%s-gate" $name | quote) | replace "__GATEWAY_USER__" (toJson $user) }}
{{- /*
The gateway creates the webhook configurations, with its own certificate, so that applying the chart
again cannot empty them. A fail-closed webhook left behind would block device pods: these hooks remove
them at `helm uninstall`. Only a real release has the hooks; elsewhere their owner reference does it.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: {{ $name | quote }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
