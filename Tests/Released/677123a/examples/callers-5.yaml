upstreams:
  maps:
    url: https://api.maps.example
    host: api.maps.example
    headers:
      set_when_verified: {X-Api-Key: "${MAPS_KEY}"}
      remove: [Authorization, Cookie, X-Attest-Token, X-Attest-Install, X-Forwarded-For]
routes:
  - {path: /maps/v1/geocode, upstream: maps, strip_prefix: /maps, rate_limit: 60/m}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
