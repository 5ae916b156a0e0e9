# Put your own API and app here, then: systemctl enable --now attestgate
# Every key is described in /usr/share/doc/attestgate/docs/policy.md.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
store: sqlite:/var/lib/attestgate/attestgate.db
upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
routes:
  - path: /**
    mode: observe
