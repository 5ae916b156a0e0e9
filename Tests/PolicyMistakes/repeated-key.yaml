upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - {path: /a, path: /b}
# expect: 8:16: `path` is repeated from line 8
