apps:
  shop:
    web:
      origins: [https://shop.example.com]
      turnstile: {secret: "${TURNSTILE_SECRET}"}
routes:
  - path: /**
    tier: low
    cors: {origins: [https://shop.example.com]}   # not needed if the page and the API share an origin
upstreams: {api: "http://127.0.0.1:9000"}
