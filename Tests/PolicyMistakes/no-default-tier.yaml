upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes: [{path: /a}]
tiers: [{name: gold, apple: any}]
# expect: the default tier `standard`
