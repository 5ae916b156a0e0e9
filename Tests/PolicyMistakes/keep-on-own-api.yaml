apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /a}]
upstreams: {api: {url: "http://127.0.0.1:9000", headers: {keep: [Cookie]}}}
# expect: has no effect on your own API
