upstreams:
  api: http://127.0.0.1:9000
callers:
  site: {aws_alb: {arn: "arn:aws:elasticloadbalancing:eu-west-1:1:listener/app/a/1/2", issuer: login, client_id: a}}
routes:
  - {path: /a, callers: [site]}
# expect: the load balancer's own ARN
