tls: {certificate: cert.pem, key: key.pem}
callers:
  partner:
    client_certificate: {ca: partners.pem, names: [partner.example.com]}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
