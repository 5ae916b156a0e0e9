upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    android:
      package: com.example.shop
      certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]
routes: [{path: /graphql, tier: low, graphql: {rules: [{fields: mutation.pay, tier: strong}]}}]
# expect: the route `/graphql rule 1` enforces the tier `strong`, which no android install
