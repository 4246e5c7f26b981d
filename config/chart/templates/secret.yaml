apiVersion: v1
kind: Secret
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
data:
  tain.properties: {{ include "tain.settings" . | b64enc }}
