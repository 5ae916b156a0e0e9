upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
callers: {staff: {addresses: [10.0.0.0/8]}}
admin: {listen: "127.0.0.1:9901", sso: {caller: staff, claim: groups, admin: [platform]}}
# expect: no caller named `staff` has a `jwt`
