listen: 0.0.0.0:8080
admin: {listen: 0.0.0.0:9901, token: "${ADMIN_TOKEN}"}
trusted_proxies: [10.0.0.0/8]
store: redis://redis:6379
session: {keys: [/run/secrets/attestgate/session.pem]}
drain: {delay: 5s, timeout: 20s}
upstreams: {api: "http://api:9000"}
apps:
  shop:
    apple: {app_ids: [ABCDE12345.com.example.shop]}
routes:
  - {path: /**, mode: observe}
