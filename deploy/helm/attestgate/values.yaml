# The guide is docs/kubernetes.md.

image:
  repository: attestgate
  # The chart's appVersion unless set. A digest (sha256:…) wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# The name of the Deployment and the Service. By default it is made from the release's name.
fullnameOverride: ""

# The policy's text, which is passed on as it is written: --set-file policy=policy.yaml
# The chart appends `listen` and `drain`, and `admin` and `session` unless the policy has them.
policy: |
  store: redis://redis:6379
  upstreams: {api: "http://api:9000"}
  apps:
    shop:
      apple: {app_ids: [ABCDE12345.com.example.shop]}
  routes:
    - {path: /**, mode: observe}
# A whole policy that judges the same traffic and changes nothing. The chart appends the same keys.
candidate: ""
# More files for the policy's directory, by name, such as a CA's certificate or an included file. No secrets.
files: {}
# Secrets that you have made. Each of their keys becomes a file in the policy's directory.
# Unless the policy has its own `admin` and `session`, they must hold `admin-token` and `session.pem`.
existingSecrets: [attestgate]
# Runs `attestgate check` on the new policy with the real secrets, so that a mistake fails `helm upgrade` before
# anything changes. The job runs under the namespace's default service account.
checkBeforeUpgrade: true

# "[::]" in an IPv6 cluster.
bindAddress: 0.0.0.0

drain:
  # How long a stopping pod goes on serving. It must outlast the time that your load balancer takes to notice.
  delaySeconds: 15
  # How long requests in flight get after that.
  timeoutSeconds: 20
# How long a new pod must be ready before an old one stops, so that the load balancer has found it.
minReadySeconds: 10

# Used only when autoscaling is off.
replicaCount: 3
# Without the cluster's metrics server, it stays at minReplicas.
autoscaling:
  enabled: true
  minReplicas: 3
  maxReplicas: 20
  # Of the CPU request. The rest is room for a burst while new pods start.
  targetCPUUtilizationPercentage: 60
  behavior:
    # A new pod has empty caches, so pods are given up slowly.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Percent, value: 10, periodSeconds: 60}]
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The gateway starts one worker for each core of its CPU limit. Without a limit, set `workers` in the policy.
# The memory limit covers the default `limits` with two workers. docs/limits.md has the sum.
resources:
  requests: {cpu: "1", memory: 256Mi}
  limits: {cpu: "2", memory: 3Gi}

service:
  type: ClusterIP
  port: 80
  annotations: {}
  # With LoadBalancer or NodePort. Local keeps the client's address; Cluster replaces it with a node's.
  externalTrafficPolicy: Local
  loadBalancerClass: ""
ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: []
  # As in an Ingress: [{secretName: api-tls, hosts: [api.example.com]}]
  tls: []
networkPolicy:
  enabled: false
  # Lists of peers, as in a NetworkPolicy's `from`. Anyone may reach the main port unless `from` is set.
  from: []
  # Nobody may reach the admin port, or the policy's `forward_auth` ports, unless listed here.
  adminFrom: []
  decisionsFrom: []

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # A viewer's token, from `attestgate account prometheus`. With no name, the first of existingSecrets.
  tokenSecret: {name: "", key: metrics-token}
  # Its digest, unless the policy has its own `admin` and lists the account there.
  tokenSha256: ""
prometheusRule:
  enabled: false
  labels: {}
  # Added to each alert, for routing.
  alertLabels: {}
  # Names of alerts to leave out.
  disabled: []
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

serviceAccount:
  create: true
  name: ""
  # For workload identity.
  annotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  # The secrets are readable by this group alone.
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Pods are spread over each of these where the cluster allows it.
spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]

# As in a pod. For OTEL_* and HTTPS_PROXY, a projected token, or a PKCS#11 module.
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
# Whole objects to install with the chart. They may use template expressions.
extraObjects: []
