upstreams:
  api: {url: "http://127.0.0.1:9000", headers: {set_always: {Host: a}}}
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - {path: /a}
# expect: the gateway itself manages `Host`
