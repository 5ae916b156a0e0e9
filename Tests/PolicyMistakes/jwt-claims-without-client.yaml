upstreams:
  api: http://127.0.0.1:9000
callers:
  site: {jwt: {keys: [a.pem], issuer: login, claims: {scope: [orders]}}}
routes:
  - {path: /a, callers: [site]}
# expect: `jwt` lacks `audience`
