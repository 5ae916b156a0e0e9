upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a}]
session: {keys: ["pkcs11:token=a;object=b"]}
# expect: add `upstream_keys
