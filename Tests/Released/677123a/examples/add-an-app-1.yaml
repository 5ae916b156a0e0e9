admin: 127.0.0.1:9901
upstreams: {api: "http://127.0.0.1:9000"}
include: [conf/*.yaml]
vendors:   # Only for practice. Leave this out, and the gateway trusts Apple, Google and Cloudflare.
  apple: {attestation_roots: [sim/apple-root.pem], receipt_roots: [sim/receipt-root.pem]}
  google:
    attestation_roots: [sim/google-root.pem]
    decode_url: http://127.0.0.1:9100
    status_url: http://127.0.0.1:9100/status
  turnstile: {verify_url: "http://127.0.0.1:9100/siteverify"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
