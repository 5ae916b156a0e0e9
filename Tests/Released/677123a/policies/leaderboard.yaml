# A game's leaderboard: everyone plays, and only scores from sound devices are ranked.
# The API reads X-Attest-Tier to decide which board a score belongs on.
upstreams:
  api: http://127.0.0.1:9000

apps:
  game:
    apple:
      app_ids: [ABCDE12345.com.example.game]
      # Asks Apple how many keys each device has attested. A farm shows as a high number.
      fraud_metric: {team_id: ABCDE12345, key_id: KEY1234567, key: AuthKey.p8}
    android:
      package: com.example.game
      certificates: ["00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"]
      service_account: google.json

tiers:
  - name: ranked
    apple:
      environment: [production]
      launch: [app_store, unreported]
      # A new install has no metric yet.
      fraud_metric: ["<= 10", unreported]
      install_users: ["<= 5"]
    android:
      app: [PLAY_RECOGNIZED]
      device: [MEETS_DEVICE_INTEGRITY]
      key: [tee, strongbox]
      boot: [verified]
      testing: [false]
      install_users: ["<= 5"]
    # Counted and logged only, to see whom these would cost their tier.
    observe:
      android: {activity: [LEVEL_1, LEVEL_2], play_protect: [NO_ISSUES, NO_DATA]}
  - name: casual
    apple: any
    android: any

routes:
  - {path: /boards/**, methods: [GET], proof: none}
  - {path: /scores/ranked, tier: ranked, rate_limit: 6/m}
  # Replays upload in the background, long after the match.
  - {path: /replays/*, methods: [PUT], tier: casual, grants: {max_lifetime: 24h, max_uses: 3}}
  - {path: /**, tier: casual}
