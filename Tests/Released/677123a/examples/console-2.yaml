callers:
  staff:
    jwt: {jwks_url: "https://sso.example.com/jwks.json", issuer: "https://sso.example.com", audience: attestgate, header: X-Auth-Jwt}
admin:
  listen: 0.0.0.0:9901
  sso: {caller: staff, claim: groups, viewer: [engineering], support: [support], admin: [platform]}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
