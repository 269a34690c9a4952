apiVersion: v1
kind: Service
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8888, targetPort: http}
    - {name: admission, port: 443, targetPort: admission}
---
# A replica is ready only once the API server has reached the webhooks, so that first call cannot wait for readiness.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gateway.probeService" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  selector:
    {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: admission, port: 443, targetPort: admission}
