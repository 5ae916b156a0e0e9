upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {android: {package: com.example.shop, certificates: [abababababababababababababababababababababababababababababababab], device_recall: {bit: first}}}}
# expect: only a service account can mark a device
