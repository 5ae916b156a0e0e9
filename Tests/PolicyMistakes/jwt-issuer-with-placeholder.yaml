upstreams:
  api: http://127.0.0.1:9000
callers:
  site: {jwt: {keys: [a.pem], issuer: "https://login.example.com/{tenantid}/v2.0", audience: web}}
routes:
  - {path: /a, callers: [site]}
# expect: the token's iss exactly
