upstreams:
  api: http://127.0.0.1:9000
callers:
  site: {jwt: {keys: [a.pem], issuer: login, audience: web, header: Cookie}}
routes:
  - {path: /a, callers: [site]}
# expect: write `cookie: NAME`
