upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {debug: [{name: ci, expires: 2099-01-01, sha256: 5c1f0a4be7d2938861ab3c90d47e25f6b8091c3d7e5a2f4068b1d9c3e7a50f12, tier: standrd}]}}
# expect: standard
