apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
      device_check: {team_id: ABCDE12345, key_id: KEY1234567, key: AuthKey.p8, bit: 0}   # 0 or 1
    android:
      package: com.example.shop
      certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]
      service_account: google.json
      device_recall: {bit: first}   # first, second or third
upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /**}]
