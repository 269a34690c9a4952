{{- if not .Values.auth.existingSecret }}
{{- $current := lookup "v1" "Secret" .Release.Namespace (include "gateway.name" .) -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
type: Opaque
data:
  token: {{ ($current.data).token | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
