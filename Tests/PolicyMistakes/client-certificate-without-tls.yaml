upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
callers: {partner: {client_certificate: {ca: a.pem}}}
routes:
  - {path: /a}
# expect: only the gateway's own TLS listener
