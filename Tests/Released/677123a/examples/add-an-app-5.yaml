apps:
  site:
    web:
      origins: [https://shop.example.com]
      turnstile: {secret: simulated-turnstile-secret}   # In production: "${TURNSTILE_SECRET}"
upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /**}]
