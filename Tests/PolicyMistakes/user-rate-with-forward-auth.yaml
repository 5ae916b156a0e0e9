forward_auth: {listen: "127.0.0.1:8081", dialect: nginx}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a, proof: dpop, user_rate_limit: 3/m}]
# expect: it learns no user
