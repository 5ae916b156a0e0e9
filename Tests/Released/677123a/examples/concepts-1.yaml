routes:
  - {path: /feed/**, proof: token, tier: low}
  - {path: /login, proof: signed, tier: low, rate_limit: 10/m}
  - {path: /payments/**, proof: attested, tier: standard, step_up: true}
  - {path: /**, mode: observe}   # everything else
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
