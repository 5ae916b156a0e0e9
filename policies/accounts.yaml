# Sign-up, login and one-time codes. Installs are free, so each route is also limited by what an attacker cannot replace.
# The API answers a wrong password or code with 401, and names the user in X-Attest-User when it was right.
upstreams:
  api: http://127.0.0.1:9000

apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
    android:
      package: com.example.shop
      certificates: ["00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"]
      service_account: google.json

routes:
  # Nobody can step up before they have an account. So watch the findings first: a surge falls on honest phones too.
  - path: /signup
    methods: [POST]
    tier: low
    on_signal: deny
    rate_limit:
      - {by: install, rate: 3/h}
      # A carrier has many phones in one network, and a factory key covers many too. Raise these for a large app.
      - {by: network, rate: 100/h}
      - {by: attestation_key, rate: 50/h}
      - {by: route, tier: low, rate: 200/h}

  # Only failures count here, and a phone that has signed in with the name before is counted by itself.
  - path: /login
    methods: [POST]
    tier: low
    rate_limit:
      - {by: install, rate: 10/m}
      - {by: body.username, rate: 10/h, count: [401]}
      - {by: network, rate: 300/h, count: [401]}

  # Each message costs money, so every request counts, and the last entry caps the bill.
  - path: /otp/send
    methods: [POST]
    tier: low
    on_signal: {many_networks: deny, reported: deny}
    rate_limit:
      - {by: install, rate: 3/h}
      - {by: body.phone, rate: 5/h}
      - {by: network, rate: 60/h}
      - {by: network, tier: low, rate: 20/h}
      - {by: route, tier: low, rate: 100/h}
      - {by: route, rate: 5000/h}

  - path: /otp/check
    methods: [POST]
    tier: low
    rate_limit:
      - {by: body.phone, rate: 5/h, count: [401]}
      - {by: network, rate: 100/h, count: [401]}

  # A page that an email opens has no install.
  - path: /password/reset
    methods: [POST]
    proof: none
    rate_limit:
      - {by: network, rate: 30/h}

  # Logins and codes stay open, so that an honest phone with a signal can give its second factor.
  - {path: /**, tier: low, on_signal: step_up}
