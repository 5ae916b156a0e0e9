callers:
  old-app:
    firebase: {project_number: 123456789012, app_ids: ["1:123456789012:ios:0a1b2c3d4e5f6789"]}
routes:
  - path: /**
    callers: [old-app]
    mode: observe
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
