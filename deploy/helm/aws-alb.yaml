# Values for EKS with the AWS Load Balancer Controller. Replace the names and the subnets. Never run on AWS.
# Label the namespace elbv2.k8s.aws/pod-readiness-gate-inject=enabled, so that a rollout waits for the balancer.
policy: |
  public_url: https://api.example.com
  # The balancer's subnets, and not the whole VPC.
  trusted_proxies: [10.0.0.0/24, 10.0.1.0/24]
  # Longer than the balancer's.
  limits: {idle_timeout: 90s}
  store:
    url: rediss://redis.example.com:6379
    password: ${file:redis-password}
  upstreams: {api: "http://api:9000"}
  apps:
    shop:
      apple: {app_ids: [ABCDE12345.com.example.shop]}
  routes:
    - {path: /**, mode: observe}

drain: {delaySeconds: 30, timeoutSeconds: 20}

ingress:
  enabled: true
  className: alb
  hosts: [api.example.com]
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/listen-ports: '[{"HTTPS": 443}]'
    alb.ingress.kubernetes.io/load-balancer-attributes: idle_timeout.timeout_seconds=60
    alb.ingress.kubernetes.io/healthcheck-port: "9901"
    alb.ingress.kubernetes.io/healthcheck-path: /readyz
    alb.ingress.kubernetes.io/healthcheck-interval-seconds: "5"
    alb.ingress.kubernetes.io/healthcheck-timeout-seconds: "3"
    alb.ingress.kubernetes.io/unhealthy-threshold-count: "2"
    # The drain's delay and timeout together.
    alb.ingress.kubernetes.io/target-group-attributes: deregistration_delay.timeout_seconds=50
