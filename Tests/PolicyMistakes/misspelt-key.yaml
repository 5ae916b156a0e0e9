upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - path: /**
    prof: none
# expect: 9:5: unknown key `prof` in `routes`; did you mean `proof`?
