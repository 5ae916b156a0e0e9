callers:
  site:
    jwt: {jwks_url: https://login.example.com/jwks.json, issuer: https://login.example.com, audience: web}
  billing:
    addresses: [203.0.113.0/24]
    api_key: {header: X-Api-Key, sha256: [5e884898da28047151d0e56f8dc6292773603d0d6aabbdd62a11ef721d1542d8]}
    rate_limit: 100/s

routes:
  - path: /orders/**
    callers: [site, billing]   # beside attested apps
  - path: /invoices/**
    callers: [billing]
    apps: []                   # callers alone
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
