upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
callers: {job: {addresses: [10.0.0.1]}}
routes:
  - {path: /a, callers: [jobs]}
# expect: did you mean `job`?
