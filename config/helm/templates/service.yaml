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
