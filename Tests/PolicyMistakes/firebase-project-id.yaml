upstreams:
  api: http://127.0.0.1:9000
apps:
  shop:
    apple:
      app_ids: [ABCDE12345.com.example.shop]
callers: {old: {firebase: {project_number: my-project}}}
routes:
  - {path: /a}
# expect: the project's number, not its ID
