upstreams:
  api:
    url: http://127.0.0.1:9000
    send_facts: true
    headers:
      set_always: {X-Origin-Secret: "${ORIGIN_SECRET}"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
