{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.disruptionBudget.maxUnavailable }}
  # Or workers that wait for a dead cluster would hold up the draining of their nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tain.selector" . | nindent 6 }}
{{- end }}
