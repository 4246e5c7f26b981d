# Three Tain nodes in dedicated mode. Build the Dockerfile, push the image, and set `image` and both bootstrap servers.
apiVersion: v1
kind: Secret
metadata:
  name: tain
stringData:
  mm2.properties: |
    clusters = A, B
    A.bootstrap.servers = kafka-a:9092
    B.bootstrap.servers = kafka-b:9092
    A->B.enabled = true
    A->B.sync.group.offsets.enabled = true

    # Nodes reach each other by address, since a Deployment's pods have no names in DNS.
    config.providers = env
    config.providers.env.class = org.apache.kafka.common.config.provider.EnvVarConfigProvider
    listeners = http://:8083
    rest.advertised.host.name = ${env:POD_IP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tain
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: tain}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tain}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8083"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a node drains, commits and hands its work over.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tain}
      containers:
        - name: tain
          image: tain:0.1.0
          args: [mirror, /etc/tain/mm2.properties]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: TAIN_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8083}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          # Not /health: a node that waits for a dead cluster is not ready, and a restart would not help it.
          livenessProbe:
            tcpSocket: {port: http}
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            # These go together: see "Memory" in docs/reference/performance.md.
            limits: {cpu: 4, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/tain, readOnly: true}
            # The data directory, which need not outlive the pod.
            - {name: data, mountPath: /tmp}
      volumes:
        - name: settings
          secret: {secretName: tain}
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tain
spec:
  selector: {app.kubernetes.io/name: tain}
  ports:
    - {name: http, port: 8083}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tain
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tain}
