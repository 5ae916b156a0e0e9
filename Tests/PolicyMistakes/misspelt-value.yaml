upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - path: /**
    proof: singed
# expect: 9:12: `proof` cannot be `singed`; did you mean `signed`?
