apps:
  ios:
    apple:
      app_ids: [SIMULATED1.com.example.shop]   # Yours will be like ABCDE12345.com.example.shop
upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /**}]
