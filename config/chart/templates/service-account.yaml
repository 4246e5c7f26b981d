apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if include "tain.readsKubernetes" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
rules:
  {{- range $resource, $names := dict "secrets" .Values.secrets.readable "configmaps" .Values.configMaps.readable }}
  {{- /* A rule with no names would cover them all. */}}
  {{- if $names }}
  - {apiGroups: [""], resources: [{{ $resource }}], resourceNames: {{ toJson $names }}, verbs: [get]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
