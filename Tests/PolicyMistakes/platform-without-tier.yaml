upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
tiers: [{name: standard, android: any}]
routes: [{path: /**, mode: observe}]
# expect: 5:5: no tier has an entry for `apple`, so every apple install of `shop` is refused; give a tier one
