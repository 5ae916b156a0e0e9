apps:
  android:
    android:
      package: com.example.shop
      certificates: [4a49714b3d70efc921f75b9f08b0f942308ad096c99d1c2df3c345401f29d6a7]
      service_account: ../sim/google.json
upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /**}]
