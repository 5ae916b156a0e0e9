# The smallest useful policy: every request must be signed by the genuine app on a genuine iPhone.
# It listens on 127.0.0.1:8080, and keeps its store and session key beside this file.
upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - path: /**
