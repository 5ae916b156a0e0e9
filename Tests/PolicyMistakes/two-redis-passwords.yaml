upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes: [{path: /a}]
session: {keys: [session.pem]}
store: {url: "redis://h", password: a, password_file: b}
# expect: the store has two passwords
