# Admits GrapheneOS beside stock Android. It gets no device label from Play, but its hardware attests that the bootloader
# is locked to one of the project's own keys.
upstreams:
  api: http://127.0.0.1:9000

apps:
  shop:
    android:
      package: com.example.shop
      certificates: ["00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"]
      service_account: google.json

# Never accept `self_signed` without `boot_key`: anyone can lock a phone to a system of their own. The key below is a
# stand-in, which no phone has. There is one for each model. List the present ones, from `verifiedBootKeys` in
# https://grapheneos.org/attestation.json, and again when a model is added.
extend_tiers:
  - {tier: standard, admit: {android: {boot: self_signed, boot_key: ["ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100"]}}}

routes:
  - {path: /**}
