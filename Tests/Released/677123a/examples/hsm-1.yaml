session:
  keys: ["pkcs11:token=gateway;object=session?module-path=/usr/lib/softhsm/libsofthsm2.so&pin-source=/run/secrets/pin"]
upstreams: {api: "http://127.0.0.1:9000"}
apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
routes: [{path: /**}]
