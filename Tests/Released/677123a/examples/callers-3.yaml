callers:
  site:
    jwt:
      jwks_url: https://login.example.com/jwks.json   # the key set; or keys: [public.pem]
      issuer: https://login.example.com               # required; the token's iss
      audience: web                                   # required; among the token's aud
      header: Authorization                           # the default, with or without "Bearer "; or cookie: NAME
      claims: {scope: [orders]}                       # any listed value will do
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
