# attestgate test policies/tests/grapheneos.yaml --policy policies/grapheneos.yaml
- name: stock Android passes
  request: GET /items
  install:
    facts: {app: PLAY_RECOGNIZED, device: MEETS_DEVICE_INTEGRITY, key: tee, boot: verified, testing: false}
  expect: verified
- name: GrapheneOS passes with no label from Play
  request: GET /items
  install:
    facts: &graphene
      {key: strongbox, boot: self_signed, boot_key: "ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100"}
  expect: verified
  tier: standard
- name: a phone locked to another system does not
  request: GET /items
  install:
    facts: {<<: *graphene, boot_key: "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
  expect: tier_insufficient
- name: nor does an unlocked phone that names the same key
  request: GET /items
  install: {facts: {<<: *graphene, boot: unverified}}
  expect: tier_insufficient
