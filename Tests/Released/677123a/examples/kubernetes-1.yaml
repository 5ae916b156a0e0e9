public_url: https://api.example.com
trusted_proxies: [10.0.0.0/24]
store: {url: "redis://redis:6379", password: "${file:redis-password}"}
upstreams: {api: "http://api:9000"}
apps:
  shop:
    apple: {app_ids: [ABCDE12345.com.example.shop]}
routes:
  - {path: /**, mode: observe}
session: {keys: [session.pem]}
