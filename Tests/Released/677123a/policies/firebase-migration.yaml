# Moving from Firebase App Check. Old versions of the app send App Check tokens, new ones attest through
# the gateway, and both pass. When the console shows that `old-app` has dwindled, remove it.
listen: 0.0.0.0:8080
admin: 127.0.0.1:9901
public_url: https://api.shop.example
trusted_proxies: [10.0.0.0/8]

upstreams:
  api: http://127.0.0.1:9000

apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
    android:
      package: com.example.shop
      # The app signing key from Play Console, not the upload key.
      certificates: ["00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF:00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF"]
      service_account: google.json

callers:
  old-app:
    # Both are in the Firebase console, under Project settings.
    firebase:
      project_number: 123456789012
      app_ids: ["1:123456789012:ios:0a1b2c3d4e5f6789", "1:123456789012:android:9876f5e4d3c2b1a0"]

routes:
  - path: /health
    proof: none
  # Only the new app has this feature, so an App Check token does not open it.
  - path: /wallet/**
    tier: strong
  - path: /**
    callers: [old-app]
