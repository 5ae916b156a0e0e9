upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
tiers: [{name: standard, apple: {fraud_metric: ["<= 10"]}}, {name: low, apple: any}]
routes: [{path: /**}]
# expect: because `fraud_metric` stays unreported; give the app `fraud_metric`
