# An app calls a language model and a map service through the gateway, and ships neither's key.
# The gateway adds the key to verified requests, and limits what each install may spend. A third party is sent nothing
# that says who or where the user is.
listen: 0.0.0.0:8080
admin: 127.0.0.1:9901
public_url: https://api.notes.example
trusted_proxies: [10.0.0.0/8]

upstreams:
  model:
    url: https://api.model.example
    host: api.model.example
    # A streamed reply is passed on as it arrives. This is the longest silence within it.
    timeout: 2m
    headers:
      set_when_verified: {Authorization: "Bearer ${MODEL_KEY}"}
  maps:
    url: https://api.maps.example
    host: api.maps.example
    headers:
      set_when_verified: {X-Api-Key: "${MAPS_KEY}"}

apps:
  notes:
    apple:
      app_ids: [ABCDE12345.com.example.notes]

# Name each path that the app needs. With /**, an install could use all that the key allows.
routes:
  - path: /model/v1/chat/completions
    methods: [POST]
    upstream: model
    strip_prefix: /model
    rate_limit: 20/h
  - path: /maps/v1/geocode
    methods: [GET]
    upstream: maps
    strip_prefix: /maps
    rate_limit: 60/m
