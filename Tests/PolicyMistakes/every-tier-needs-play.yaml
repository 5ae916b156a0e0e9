upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    android:
      package: com.example.shop
      certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]
tiers: [{name: standard, android: {app: [PLAY_RECOGNIZED]}}]
routes: [{path: /**, mode: observe}]
# expect: 5:5: no android install of `shop` can reach any tier, because `app` stays unreported; add `service_account`
