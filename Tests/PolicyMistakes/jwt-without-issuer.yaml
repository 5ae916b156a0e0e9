upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
callers: {site: {jwt: {keys: [a.pem], audience: web}}}
routes:
  - {path: /a}
# expect: `jwt` lacks `issuer`
