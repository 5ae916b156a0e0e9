upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - {path: /a}
signals: {many_users: 50/24h}
# expect: `many_users` counts up to 31
