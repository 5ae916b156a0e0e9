# Values for GKE's external Application Load Balancer. Replace the names and 203.0.113.10. Never run on Google Cloud.
policy: |
  public_url: https://api.example.com
  # Google's proxies, and the balancer's own public address, which it appends to X-Forwarded-For.
  trusted_proxies: [35.191.0.0/16, 130.211.0.0/22, 203.0.113.10]
  # Google keeps an idle connection for 600 seconds, and must be the one to close it.
  limits: {idle_timeout: 620s}
  store:
    # Memorystore's certificate is for its address, under an authority of the instance's own. Add that to `files`.
    url: rediss://10.0.0.3:6378
    tls: {ca: redis-ca.pem}
    password: ${file:redis-password}
  upstreams: {api: "http://api:9000"}
  apps:
    shop:
      apple: {app_ids: [ABCDE12345.com.example.shop]}
  routes:
    - {path: /**, mode: observe}

drain: {delaySeconds: 60, timeoutSeconds: 20}

service:
  annotations:
    cloud.google.com/neg: '{"ingress": true}'
    cloud.google.com/backend-config: '{"default": "attestgate"}'

ingress:
  enabled: true
  hosts: [api.example.com]
  tls: [{secretName: api-tls, hosts: [api.example.com]}]
  annotations:
    kubernetes.io/ingress.class: gce
    kubernetes.io/ingress.allow-http: "false"
    # The name under which 203.0.113.10 is reserved.
    kubernetes.io/ingress.global-static-ip-name: api

extraObjects:
  - apiVersion: cloud.google.com/v1
    kind: BackendConfig
    metadata: {name: attestgate, namespace: "{{ .Release.Namespace }}"}
    spec:
      # The default of 30 seconds runs to the end of the response, which would cut streams.
      timeoutSec: 3600
      connectionDraining: {drainingTimeoutSec: 60}
      healthCheck: {type: HTTP, port: 9901, requestPath: /readyz, checkIntervalSec: 5, timeoutSec: 3, unhealthyThreshold: 2}
