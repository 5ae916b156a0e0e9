store: redis://redis:6379
upstreams: {api: "http://api:9000"}
apps:
  shop:
    apple: {app_ids: [ABCDE12345.com.example.shop]}
routes:
  - {path: /**, mode: observe}

# Set by the Helm chart.
listen: "0.0.0.0:8080"
drain: {delay: 15s, timeout: 20s}
admin: {listen: "0.0.0.0:9901", token: "${file:admin-token}"}
session: {keys: [session.pem]}
