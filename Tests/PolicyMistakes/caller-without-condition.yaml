upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
callers: {job: {rate_limit: 1/s}}
routes:
  - {path: /a}
# expect: the caller `job` has no condition
