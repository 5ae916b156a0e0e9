forward_auth: {listen: "127.0.0.1:8081", dialect: nginx}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a, proof: dpop, rate_limit: [{by: body.name, rate: 3/m}]}]
# expect: brings no body
