upstreams:
  api: http://127.0.0.1:9000
callers:
  site: {jwt: {keys: [a.pem], issuer: login, audience: web, claims: {realm_access: {roles: [a]}}}}
routes:
  - {path: /a, callers: [site]}
# expect: write `realm_access.roles: [VALUE]`
