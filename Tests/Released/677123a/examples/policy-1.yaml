include: []                          # such as [teams/*.yaml]: more upstreams, callers, apps and routes
listen: 127.0.0.1:8080
admin:                               # e.g.; or just the address. Off unless set. See console.md
  listen: 127.0.0.1:9901
  token: ${ADMIN_TOKEN}
  accounts: [{name: oncall, role: viewer, sha256: 2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae}]
  sso: {caller: site, claim: groups, viewer: [engineering], support: [support], admin: [platform]}
workers: auto                        # event loops; one for each available core
public_url: https://api.example.com  # e.g.; what proofs must name. Unset: the request's own host
trusted_proxies: [10.0.0.0/8]        # e.g.; whose X-Forwarded-* is believed
proxy_protocol: false                # true: each connection must be from a trusted proxy, with a PROXY header
tls: {certificate: cert.pem, key: key.pem}   # e.g.; a list is chosen from by SNI
log: {access: all}                   # all, refusals or none
drain: {delay: 5s, timeout: 20s}
retention: {installs: 180d, history: 90d}    # since last use. A revoked install never expires
forward_auth: {listen: 127.0.0.1:8081, dialect: traefik, body: true}   # e.g.; see proxy.md

store:                               # e.g.; or just a URL. The default is sqlite:attestgate.db
  url: [rediss://redis-1:26379, rediss://redis-2:26379]   # a server, any Cluster nodes, or the Sentinels
  sentinel: main                     # the primary's name, with Sentinel
  sentinel_username: attestgate
  sentinel_password: ${SENTINEL_PASSWORD}
  username: attestgate
  password: ${REDIS_PASSWORD}
  # password_file: redis-token       # or a file that is read again whenever it changes. See stores.md
  database: 0
  durable: false                     # true: use a Redis that cannot show a loss of data. See stores.md
  key_prefix: "attestgate:"
  tls: {ca: ca.pem, certificate: client.pem, key: client.key, server_name: redis.internal}

session:
  ttl: 10m                           # at most 24h
  challenge_ttl: 2m
  sealed_methods: [GET, HEAD]        # e.g.; none by default. See "Sealed proofs" below
  seal_secret: "${SEAL_SECRET}"      # e.g.; 16 random characters or more, the same on every replica
  keys: [current.pem, previous.pem]  # e.g.; the first signs. Made beside a SQLite store; required with Redis
  # keys: ["pkcs11:token=gateway;object=session?pin-source=pin"]   # or in an HSM. See hsm.md
  upstream_keys: [upstream.pem]      # e.g.; beside an HSM, for the tokens that only your API sees

telemetry:                           # off unless set, here or by OTEL_* variables. See tracing.md
  otlp: http://collector:4318        # e.g.
  sample: 100%
  service_name: attestgate
  headers: {X-Api-Key: "${TRACING_KEY}"}   # e.g.

limits:
  enrollments: 80/s                  # for the fleet
  per_address: 600/m                 # enrolments, unused challenges and failed renewals; and each install's renewals
  renewals: 5000/s                   # for the fleet, just after the store's epoch has changed
  proofs_per_install: 10000/10m      # on each replica
  max_signed_body: 1MiB
  held_bodies: 256MiB                # all bodies held for verification, on one replica
  buffered_bytes: 256MiB             # unread input and untaken replies, on one port
  max_header_size: 32KiB
  connections: 20000
  requests: 20000                    # in flight
  streams: 128                       # on one HTTP/2 connection
  header_timeout: 10s                # also for the TLS handshake
  body_timeout: 60s                  # for the whole of a held body
  send_timeout: 60s                  # for a client that reads nothing
  idle_timeout: 90s                  # keep it above a load balancer's own. See deployment.md

alerts:
  webhook: https://alerts.example.com/hook   # e.g.; without it, alerts are only logged
  secret: ${ALERT_SECRET}
  period: 1h
  fraud_metric: 10
  unsupported_per_user: 5
  unsupported_per_app: 100

upstreams:
  web: http://127.0.0.1:3000         # e.g.; a URL, a list of URLs, or a map
  api:
    url: [https://api-1:9000, https://api-2:9000]
    http2: false
    host: api.internal               # e.g.; replaces the client's Host
    tls: {ca: ca.pem, certificate: client.pem, key: client.key, server_name: api.internal}   # e.g.
    health_check: {path: /health, interval: 5s}   # e.g.
    connect_timeout: 5s
    timeout: 60s                     # of silence in both directions
    idle_timeout: 4s                 # keep it below the upstream's own
    max_connection_age: 5m
    dns_refresh: 10s
    send_facts: false                # true: X-Attest-Facts. See callers.md
    headers:                         # e.g.; the values are kept secret
      set_always: {X-Origin-Secret: "${ORIGIN_SECRET}"}
      set_when_verified: {X-Maps-Key: "${MAPS_KEY}"}   # for apps and callers only. Makes `host` the URL's
      remove: [Cookie]

apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
      min_version: 120               # e.g.; also under android and web. See Versions and rollout, below
      rollout: 100%                  # also under android
      counter_window: 0              # 0: strictly rising. N: each of the last N values once, in any order
      reattest_after: 24h
      receipt_max_age: 5m
      signed_requests: {query: false}   # e.g.; false by default, or true. See protocol.md
      fraud_metric: {team_id: ABCDE12345, key_id: KEY1234567, key: AuthKey.p8, rate: 20/s}   # e.g.
      device_check: {team_id: ABCDE12345, key_id: KEY1234567, key: AuthKey.p8, bit: 0}   # e.g.; see bans.md
      expect: {launch: [app_store, testflight, developer_id, unreported]}   # anything else raises an alert
    android:
      package: com.example.shop
      certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]   # app signing keys: hex, colon hex or base64
      service_account: {metadata: true}   # e.g.; on Google Cloud. Or a file: see google-credentials.md
      decryption_key: ${PLAY_DECRYPTION_KEY}       # with both keys, classic tokens are opened locally
      verification_key: ${PLAY_VERIFICATION_KEY}
      reattest_after: 24h
      outage_grace: 24h
      verdict_max_age: 24h           # a standard verdict may carry the time of its warm-up
      daily_decodes: 10000
      device_recall: {bit: first}    # e.g.; see bans.md
    web:                             # see web.md
      origins: [https://shop.example.com]   # e.g.; compared whole
      turnstile: {secret: "${TURNSTILE_SECRET}"}
      reattest_after: 1h
      outage_grace: 24h
      daily_checks: 100000000
    debug:                           # e.g.; from `attestgate debug-credential`
      - {name: ci, sha256: 5e884898da28047151d0e56f8dc6292773603d0d6aabbdd62a11ef721d1542d8, expires: 2027-06-01}

callers:                             # e.g.; clients that are not apps. See callers.md
  billing:
    addresses: [203.0.113.0/24]
    api_key: {header: X-Api-Key, sha256: [9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08]}
    rate_limit: 100/s                # for the caller, in the whole fleet
  partner:
    client_certificate: {ca: partners.pem, names: [partner.example.com]}
  site:
    jwt:
      jwks_url: https://login.example.com/jwks.json   # or keys: [public.pem]
      issuer: https://login.example.com
      audience: web
      header: Authorization          # or cookie: NAME
      claims: {scope: [orders]}
  old-app:
    firebase: {project_number: 123456789012, app_ids: ["1:123456789012:ios:abc"]}

tiers:                               # e.g.; replaces the defaults below
  - name: standard
    apple: any
    android: {boot: [verified]}
    observe: {android: {patch_age: ["<= 365"]}}

routes:                              # the first match wins; no match is refused
  - path: /v1/payments/**            # * is one segment; ** is any number, or none
    name: payments                   # e.g.; for logs and metrics. The path by default
    methods: [POST]                  # e.g.; GET includes HEAD
    hosts: [api.example.com]         # e.g.; once any route has hosts, a host that none names is refused
    upstream: api                    # optional when there is only one
    proof: signed                    # none, token, dpop, signed or attested
    tier: standard                   # the least tier
    apps: [shop]                     # e.g.; a requirement, not a matcher
    callers: [billing, site]         # e.g.; admitted beside apps, or with `apps: []` alone
    method_override: false           # true: a signed request may name another method in a header
    step_up: false                   # true: a lower tier (never debug) passes after the API's second factor
    mode: enforce                    # observe, or a share of client addresses such as 25%
    on_outage: deny                  # or forward
    rate_limit: {standard: 60/m}     # e.g.; for each install, by tier, or one rate. 3/m admits three at once
    user_rate_limit: 600/m           # e.g.; for all the installs whose latest user is the same
    max_attestation_age: 1h          # e.g.
    grants: {max_lifetime: 24h, max_uses: 1}   # or true for these; off by default
    cors: {origins: [capacitor://localhost], credentials: false, max_age: 10m}   # e.g.
    graphql:                         # e.g.; see graphql.md
      persisted: operations.json
      rules: [{fields: [mutation.transfer], proof: attested, tier: standard, rate_limit: 30/m}]
    timeout: 60s                     # the upstream's by default
    strip_prefix: /v1                # e.g.
    add_prefix: /api                 # e.g.

vendors:                             # e.g.; replaces the built-in roots and addresses, for tests. Start-up warns
  apple:
    attestation_roots: [a.pem]
    receipt_roots: [b.pem]
    fraud_url: http://127.0.0.1:9100
    device_check_url: http://127.0.0.1:9100
  google:
    attestation_roots: [c.pem]       # with none of Google's among them and no status_url, no list is fetched
    decode_url: http://127.0.0.1:9100
    status_url: http://127.0.0.1:9100/status
    metadata_url: http://127.0.0.1:9100
  firebase: {jwks_url: "http://127.0.0.1:9100/jwks"}
  turnstile: {verify_url: "http://127.0.0.1:9100/siteverify"}
