upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
listen: 127.0.0.1:81
admin: 127.0.0.1:81
routes: [{path: /a}]
# expect: same address as `listen`
