upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
callers: {job: {api_key: {sha256: 5e884898da28047151d0e56f8dc6292773603d0d6aabbdd62a11ef721d1542d8}}}
# expect: anyone can guess
