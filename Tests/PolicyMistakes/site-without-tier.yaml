upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    web: {origins: [https://shop.example.com], turnstile: {secret: s}}
tiers: [{name: standard, apple: any}]
routes: [{path: /**}]
# expect: 5:5: no tier has an entry for `web`
