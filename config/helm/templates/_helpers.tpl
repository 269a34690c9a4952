{{- define "gateway.name" -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "gateway.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gateway.labels" -}}
{{ include "gateway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "gateway.metadata" -}}
name: {{ include "gateway.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gateway.labels" . | nindent 2 }}
{{- end -}}

{{- define "gateway.admissionName" -}}
{{- (.Values.config.admission).name | default (include "gateway.name" .) -}}
{{- end -}}

{{- define "gateway.leaseName" -}}
{{- (.Values.config.leaderElection).name | default (include "gateway.name" .) -}}
{{- end -}}

{{- define "gateway.tokenSecret" -}}
{{- .Values.auth.existingSecret | default (include "gateway.name" .) -}}
{{- end -}}

{{- define "gateway.probeService" -}}
{{- include "gateway.name" . | trunc 57 | trimSuffix "-" }}-probe
{{- end -}}
