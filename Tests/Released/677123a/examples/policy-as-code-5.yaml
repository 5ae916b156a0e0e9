routes:
  - {name: "listMyPets", methods: [GET], path: "/v1/pets/mine", mode: observe}
  - {name: "getPet", methods: [GET], path: "/v1/pets/*", mode: observe}
  - {path: /**, mode: observe}
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
