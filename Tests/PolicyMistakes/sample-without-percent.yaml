upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes: [{path: /a}]
telemetry: {otlp: "http://127.0.0.1:4318", sample: 0.01}
# expect: write a share from 0% to 100%
