upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
tiers: [{name: standard, apple: {device_checked: [true]}}, {name: low, apple: any}]
routes: [{path: /**}]
# expect: because `device_checked` stays unreported; give the app `device_check`
