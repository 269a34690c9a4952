# The gateway's settings (docs/configuration.md). Running pods pick up a change without a restart.
# The chart itself sets listen, advertiseAddress, auth, admission.listen, admission.service,
# admission.probeService and leaderElection.namespace. admission.name and leaderElection.name default
# to the release's full name.
config:
  admission:
    # The schedulers that you have set up to call the gateway; add default-scheduler if it is one.
    # Any other would bind a device pod with no devices, so such pods are refused when created.
    schedulerNames: [volcano]
#  extenders:
#    - urlPrefix: hosted://gpu-share
#    - urlPrefix: hosted://rdma

image:
  # There is no published image: build the Dockerfile and push it to your own registry.
  repository: extender-gateway
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
fullnameOverride: ""

# The pods' port for the webhooks. A private GKE cluster's control plane may call only 443 and 10250.
admissionPort: 10250

# Set this where pods have IPv6 as their primary address.
ipv6: false

auth:
  # A Secret with the key `token`. Default: one is generated and then kept across upgrades.
  # Tools that only render the chart, such as Argo CD, cannot keep it, so they need this.
  existingSecret: ""

crds:
  # The Device and Reservation CRDs, for clusters without Koordinator. Uninstalling keeps them.
  install: false

networkPolicy:
  enabled: true
  # NetworkPolicy peers. An empty list admits any source, because kube-scheduler and the API server
  # usually run on the host network, which only an ipBlock of your own cluster can match.
  # Who may reach port 8888, where the token is needed too. Replicas always reach each other.
  callers: []
  #  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: volcano-system}}
  # Who may reach the webhooks on admissionPort.
  apiServer: []
  #  - ipBlock: {cidr: 10.0.0.0/28}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 2Gi}

# More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
extraEnv: []
# For files that the config names, such as a remote's tlsConfig.caFile.
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Default: prefer a different node for each replica.
affinity: {}
