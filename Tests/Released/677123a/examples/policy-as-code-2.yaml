# policy.yaml
include: [teams/*.yaml]
upstreams: {api: "http://127.0.0.1:9000"}
routes:
  - {path: /**, upstream: api}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
