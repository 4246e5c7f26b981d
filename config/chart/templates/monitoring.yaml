{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "tain.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ quote .Values.monitoring.interval }}}
{{- end }}
{{- if .Values.monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/prometheus-alerts.yml" | required "config/prometheus-alerts.yml is missing" | nindent 2 }}
{{- end }}
