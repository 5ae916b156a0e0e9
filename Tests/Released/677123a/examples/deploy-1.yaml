listen: 127.0.0.1:${PORT}
admin: 127.0.0.1:${ADMIN_PORT}
store: redis://127.0.0.1:6390
session: {keys: [session.pem]}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
