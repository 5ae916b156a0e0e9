upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
admin: {listen: "127.0.0.1:9901", accounts: [{name: a, role: admin, sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}]}
# expect: anyone can guess
