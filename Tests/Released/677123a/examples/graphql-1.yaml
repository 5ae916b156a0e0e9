routes:
  - path: /graphql
    graphql:
      persisted: operations.json   # optional; see below
      rules:
        - {fields: [mutation.transfer, mutation.addPayee], proof: attested, tier: strong}
        - {fields: ["mutation.*"], rate_limit: 30/m}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
