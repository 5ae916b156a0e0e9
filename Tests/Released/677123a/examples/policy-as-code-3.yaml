# teams/payments.yaml
upstreams: {payments: "http://payments:9000"}
routes:
  - {path: /payments/**, upstream: payments, proof: attested}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
