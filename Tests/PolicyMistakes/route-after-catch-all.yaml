upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - path: /**
  - path: /a
# expect: 9:5: the route `/a` is unreachable, because `/**` on line 8
