upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
admin:
  listen: 127.0.0.1:9901
  accounts:
    - {name: oncall, role: viewer, sha256: abababababababababababababababababababababababababababababababab}
    - {name: platform, role: admin, sha256: abababababababababababababababababababababababababababababababab}
# expect: already belongs to `oncall`
