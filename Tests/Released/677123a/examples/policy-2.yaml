session:
  sealed_methods: [GET, HEAD]
  seal_secret: "${SEAL_SECRET}"   # optional; make one with `openssl rand -base64 32`
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
