upstreams:
  api: http://127.0.0.1:9000
callers:
  site: {jwt: {keys: [a.pem], issuer: login, audience: web, claims: {$.roles: [a]}}}
routes:
  - {path: /a, callers: [site]}
# expect: a path such as realm_access.roles
