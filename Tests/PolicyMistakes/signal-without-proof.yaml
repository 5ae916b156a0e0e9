upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - {path: /a, proof: none, on_signal: deny}
# expect: `on_signal` has no effect with `proof: none`
