upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a, proof: none, rate_limit: 3/m}]
# expect: {by: network, rate: 60/m}
