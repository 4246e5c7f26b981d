{{- define "tain.selector" -}}
app.kubernetes.io/name: tain
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tain.labels" -}}
{{ include "tain.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tain.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tain.labels" . | nindent 2 }}
{{- end }}

{{/* The user's file comes first, so that a message about it has the line number that they see. */}}
{{- define "tain.settings" -}}
{{ required "settings is empty: add --set-file settings=FILE" .Values.settings }}

tain.metrics.listeners=http://:9404
{{- if .Values.api.open }}
listeners=http://:8083
{{- end }}
{{- if .Values.api.passwordSecret }}
tain.rest.auth.file=/etc/tain/api/passwords
{{- end }}
{{ end }}

{{- define "tain.readsKubernetes" -}}
{{ if or .Values.secrets.readable .Values.configMaps.readable }}true{{ end }}
{{- end }}
