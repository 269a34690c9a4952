{{- $config := deepCopy (.Values.config | default dict) }}
{{- $admission := $config.admission | default dict }}
{{- if or $config.listen $config.advertiseAddress $config.auth $admission.listen $admission.url $admission.service $admission.probeService ($config.leaderElection).namespace }}
{{- fail "config: the chart sets listen, advertiseAddress, auth, admission.listen, admission.url, admission.service, admission.probeService and leaderElection.namespace; remove them" }}
{{- end }}
{{- $host := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- $wiring := dict
  "listen" (printf "%s:8888" $host)
  "auth" (dict "tokenFile" "/etc/extender-gateway/auth/token")
  "admission" (dict
    "listen" (printf "%s:%d" $host (int .Values.admissionPort))
    "service" (printf "%s/%s" .Release.Namespace (include "gateway.name" .))
    "probeService" (printf "%s/%s" .Release.Namespace (include "gateway.probeService" .))
    "name" (include "gateway.admissionName" .))
  "leaderElection" (dict "namespace" .Release.Namespace "name" (include "gateway.leaseName" .)) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- mergeOverwrite $config $wiring | toYaml | nindent 4 }}
