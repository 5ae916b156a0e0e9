public_url: https://api.example.com
trusted_proxies: [35.191.0.0/16, 130.211.0.0/22, 203.0.113.9]
limits: {idle_timeout: 620s}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
