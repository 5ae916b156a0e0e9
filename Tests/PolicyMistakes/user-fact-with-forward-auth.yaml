forward_auth: {listen: "127.0.0.1:8081", dialect: nginx}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a}]
tiers: [{name: standard, apple: {install_users: ["<= 3"]}}]
# expect: would always be 0
