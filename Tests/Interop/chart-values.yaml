# Turns on every object of the Helm chart.
image: {digest: "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"}
imagePullSecrets: [{name: registry}]
policy: &policy |
  store: {url: "redis://redis:6379", password: "${file:redis-password}"}
  admin: {listen: 0.0.0.0:9901, token: "${file:admin-token}"}
  session: {ttl: 5m, keys: [session.pem]}
  forward_auth:
    - {listen: 0.0.0.0:8081, dialect: traefik, body: true}
    - {listen: 0.0.0.0:8082, dialect: traefik}
  upstreams: {api: "http://api:9000"}
  apps:
    shop:
      apple: {app_ids: [ABCDE12345.com.example.shop]}
  routes:
    - {path: /**}
candidate: *policy
files: {notes.txt: "one\r\ntwo\n\n"}
drain: {delaySeconds: 45, timeoutSeconds: 100}
service: {type: LoadBalancer, port: 443, loadBalancerClass: example.com/balancer, annotations: {a: b}}
ingress: {enabled: true, className: nginx, hosts: [api.example.com], tls: [{secretName: api-tls}]}
networkPolicy:
  enabled: true
  from: [{ipBlock: {cidr: 192.0.2.0/24}}]
  adminFrom: [{podSelector: {matchLabels: {app: prometheus}}}]
  decisionsFrom: [{podSelector: {matchLabels: {app: traefik}}}]
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true, alertLabels: {team: edge}}
grafanaDashboard: {enabled: true}
serviceAccount: {name: gateway, annotations: {a: b}}
podAnnotations: {a: b}
podLabels: {team: edge}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/arch: amd64}
tolerations: [{key: edge, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: edge, operator: Exists}]}}
env: [{name: OTEL_SERVICE_NAME, value: gateway}]
envFrom: [{configMapRef: {name: settings}}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /tmp}]
extraObjects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {RELEASE: "{{ .Release.Name }}"}}]
