forward_auth: {listen: "127.0.0.1:8081", dialect: nginx}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a, proof: dpop, rate_limit: [{by: network, rate: 3/m, count: [401]}]}]
# expect: it learns no status
