{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8888, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "gateway.selector" . | nindent 14 }}
    - ports: [{port: 8888, protocol: TCP}]
      {{- with .Values.networkPolicy.callers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: admission, protocol: TCP}]
      {{- with .Values.networkPolicy.apiServer }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
