upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
callers: {site: {jwt: {keys: [a.pem], issuer: login}}}
routes:
  - {path: /a}
# expect: `jwt` lacks `audience`
