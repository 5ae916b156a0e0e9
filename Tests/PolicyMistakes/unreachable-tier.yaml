upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
tiers: [{name: low, apple: any}, {name: standard, apple: {environment: [production]}}]
routes: [{path: /a}]
# expect: the tier `standard` is unreachable, because `low`
