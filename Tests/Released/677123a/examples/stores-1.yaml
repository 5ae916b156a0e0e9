store: {url: "rediss://cache.example.com:6379", username: gateway, password_file: /run/redis/token}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
session: {keys: [session.pem]}
