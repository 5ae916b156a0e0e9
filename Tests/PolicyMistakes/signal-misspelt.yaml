upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - {path: /a, on_signal: {shared_keys: deny}}
# expect: did you mean `shared_key`?
