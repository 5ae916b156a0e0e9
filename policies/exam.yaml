# An exam app: answers count only from a locked, current device on which nothing records the screen.
upstreams:
  api: http://127.0.0.1:9000

apps:
  exam:
    apple:
      app_ids: [ABCDE12345.com.example.exam]
      expect: {launch: [app_store, developer_id, unreported], bundle_version: [">= 120", unreported]}
    android:
      package: com.example.exam
      certificates: ["00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"]
      service_account: google.json
    debug:
      # From `attestgate debug-credential`. It reaches only routes with `tier: debug`.
      - {name: ci, sha256: "0000000000000000000000000000000000000000000000000000000000000000", expires: 2027-06-01}

tiers:
  - name: proctored
    # Either of two alternatives: an iPhone or iPad, or a Mac with its protections on.
    apple:
      - {environment: [production], os: [iphoneos], launch: [app_store, unreported]}
      - {environment: [production], os: [macosx], launch: [app_store, developer_id], mac_secure: [true]}
    android:
      app: [PLAY_RECOGNIZED]
      device: [MEETS_DEVICE_INTEGRITY]
      key: [tee, strongbox]
      boot: [verified]
      patch_age: ["<= 365"]
      testing: [false]
      # Turn "App access risk" on in Play Console first: an unreported fact does not satisfy `not`.
      access_risk: {not: [UNKNOWN_CAPTURING, UNKNOWN_CONTROLLING, KNOWN_CAPTURING, KNOWN_CONTROLLING]}
  - name: practice
    apple: any
    android: any

routes:
  - {path: /exams/*/submit, proof: attested, tier: proctored}
  - {path: /exams/**, tier: proctored, max_attestation_age: 15m}
  # A video player cannot sign each request.
  - {path: /lectures/**, proof: token, tier: practice}
  - {path: /**, tier: debug}
