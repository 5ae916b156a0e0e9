# A bank: several replicas behind a load balancer. Anyone with the genuine app may look at their
# accounts; moving money takes a strong device, or a second factor on a weaker one.
listen: 0.0.0.0:8080
admin: {listen: 0.0.0.0:9901, token: "${ADMIN_TOKEN}"}
public_url: https://api.bank.example
trusted_proxies: [10.0.0.0/8]

store:
  url: rediss://redis.internal:6379
  username: attestgate
  password: ${REDIS_PASSWORD}
session:
  ttl: 5m
  keys: [session.pem]

upstreams:
  api:
    url: [http://api-1.internal:9000, http://api-2.internal:9000]
    health_check: {path: /health}

apps:
  bank:
    apple:
      app_ids: [ABCDE12345.com.example.bank]
    android:
      package: com.example.bank
      # The app signing key from Play Console, not the upload key.
      certificates: ["00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF:00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF"]
      service_account: google.json
      daily_decodes: 500000

alerts:
  webhook: https://alerts.bank.example/attestgate
  secret: ${ALERT_SECRET}

routes:
  - path: /branches/**
    proof: none
  # Each payment is signed by Apple's or Google's evidence as well, made for that payment alone.
  - path: /payments/**
    methods: [POST]
    proof: attested
    tier: strong
    step_up: true
    rate_limit: 10/m
  # The second factor must be reachable from the devices that need it.
  - path: /auth/**
    tier: low
    rate_limit: {strong: 30/m, standard: 30/m, low: 5/m}
  # Reading a balance goes on, marked unverified, while Redis is down.
  - path: /accounts/**
    methods: [GET]
    on_outage: forward
  - path: /**
