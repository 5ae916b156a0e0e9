upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    android:
      package: com.example.shop
      certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]
routes: [{path: /a, mode: 10%}, {path: /**}]
# expect: 8:10: the route `/a` enforces the tier `standard`, which no android install of `shop` can reach, because `app` stays unreported; give the app `service_account`
