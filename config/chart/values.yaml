# `dedicated` runs `tain mirror` on an mm2.properties. `worker` runs `tain worker` on a Connect worker's file.
mode: dedicated
# That file, as with `--set-file settings=mm2.properties`. It is kept in a Secret, and a change rolls the pods.
settings: ""
replicas: 3

# Build the Dockerfile, and push the image.
image:
  repository: ""
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

secrets:
  # Names of Secrets to mount, each at /etc/tain/secrets/NAME.
  mounted: []
  # Names of Secrets that the pods may get from the Kubernetes API, through KubernetesSecretConfigProvider.
  readable: []
configMaps:
  # The same, for KubernetesConfigMapConfigProvider.
  readable: []

# With neither of these, the API and the dashboard answer only within the pod, as through `kubectl port-forward`.
api:
  # A Secret whose key `passwords` holds `user=password` lines. Other pods may then call with one of them.
  passwordSecret: ""
  # Lets other pods call with no password. A worker then lets them change connectors, and read their secrets.
  open: false

# Both need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  # Tain's alert rules. They cover every release that Prometheus scrapes, so turn them on for one.
  alertRules: false
  interval: 30s
  # Those by which your Prometheus selects ServiceMonitors and rules.
  labels: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

resources:
  requests: {cpu: 250m, memory: 256Mi}
  # These go together: see "Memory" in docs/reference/performance.md.
  limits: {cpu: 4, memory: 512Mi}

log:
  levels: info
  format: json

serviceAccount:
  # Such as those that tie it to a cloud's identity.
  annotations: {}

# These are passed to the pod as they are.
env: []
envFrom: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
