apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tain.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "tain.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "tain.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/settings: {{ include "tain.settings" . | sha256sum }}
        {{- if not .Values.monitoring.serviceMonitor }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9404"
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: {{ include "tain.readsKubernetes" . | default "false" }}
      enableServiceLinks: false
      # On SIGTERM a worker drains, commits and hands its work over.
      terminationGracePeriodSeconds: 30
      imagePullSecrets:
        {{- range .Values.image.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tain.selector" . | nindent 14 }}
      containers:
        - name: tain
          {{- $repository := required "image.repository is empty: name the image that you built" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ quote .Values.image.pullPolicy }}
          args: [{{ eq .Values.mode "worker" | ternary "worker" "mirror" }}, /etc/tain/settings/tain.properties]
          env:
            - {name: TAIN_LOG, value: {{ quote .Values.log.levels }}}
            - {name: TAIN_LOG_FORMAT, value: {{ .Values.log.format }}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: 8083}
            - {name: metrics, containerPort: 9404}
          # On the port that asks for no password.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
          # Not /health: a worker that waits for a dead cluster is not ready, and a restart would not help it.
          livenessProbe:
            tcpSocket: {port: metrics}
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/tain/settings, readOnly: true}
            # The data directory, which need not outlive the pod.
            - {name: data, mountPath: /tmp}
            {{- if .Values.api.passwordSecret }}
            - {name: api, mountPath: /etc/tain/api, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.secrets.mounted }}
            - {name: secret-{{ $index }}, mountPath: /etc/tain/secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, secret: {secretName: {{ .Release.Name | quote }}}}
        - {name: data, emptyDir: {}}
        {{- with .Values.api.passwordSecret }}
        - {name: api, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $index, $name := .Values.secrets.mounted }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $name }}}}
        {{- end }}
