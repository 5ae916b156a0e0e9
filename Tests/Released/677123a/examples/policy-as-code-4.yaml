admin: {listen: 0.0.0.0:9901, token: "${file:/run/secrets/admin-token}"}
alerts:
  secret: ${file:${CREDENTIALS_DIRECTORY}/alerts}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
