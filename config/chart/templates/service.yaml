apiVersion: v1
kind: Service
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "tain.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8083, targetPort: http}
    - {name: metrics, port: 9404, targetPort: metrics}
