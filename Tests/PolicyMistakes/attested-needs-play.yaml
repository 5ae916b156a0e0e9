upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    android:
      package: com.example.shop
      certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]
routes: [{path: /**, tier: low, proof: attested}]
# expect: asks for fresh evidence, which no android install of `shop` can bring without Play; give the app `service_account`
