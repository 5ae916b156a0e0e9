# The policy of docker-compose.yml. It trusts simulated phones only: for real ones, put your own
# app under `apps` and delete `vendors`.
listen: ${LISTEN}
admin:
  listen: ${ADMIN}
  token: ${ADMIN_TOKEN}
  accounts: [{name: prometheus, role: viewer, sha256: "${VIEWER_SHA256}"}]
store: ${STORE}
session:
  keys: ["${KEYS}/session.pem"]
upstreams:
  api: ${API}
apps:
  shop:
    apple:
      app_ids: [SIMULATED1.com.example.shop]
      fraud_metric: {team_id: SIMULATED1, key_id: SIMKEY0001, key: "${KEYS}/AuthKey.p8"}
    android:
      package: com.example.shop
      certificates: ["4a49714b3d70efc921f75b9f08b0f942308ad096c99d1c2df3c345401f29d6a7"]
      service_account: ${KEYS}/google.json
routes:
  - {path: /public/**, proof: none}
  - {path: /**}
vendors:
  apple:
    attestation_roots: ["${KEYS}/apple-root.pem"]
    receipt_roots: ["${KEYS}/receipt-root.pem"]
    fraud_url: ${VENDORS}
  google:
    attestation_roots: ["${KEYS}/google-root.pem"]
    decode_url: ${VENDORS}
    status_url: ${VENDORS}/status
