upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    web: {origins: [https://shop.example.com], turnstile: {secret: s}}
routes: [{path: /**}]
# expect: which has no entry for any platform of its apps; give it `tier: low`
