# attestgate test policies/tests/minimal.yaml --policy policies/minimal.yaml
- name: the App Store build passes
  request: GET /orders
  install: {facts: {environment: production, launch: app_store}}
  expect: verified
- name: a development build does not
  request: GET /orders
  install: {facts: {environment: development}}
  expect: tier_insufficient
- name: a token alone is not enough
  request: POST /orders
  install: {proof: token, facts: {environment: production}}
  expect: proof_missing
- name: a script is refused
  request: GET /orders
  expect: credentials_missing
