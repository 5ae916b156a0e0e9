upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a, rate_limit: [{by: ip, rate: 3/m}]}]
# expect: write install, user, network
