# attestgate test policies/tests/firebase-migration.yaml --policy policies/firebase-migration.yaml
- name: the old app still shops
  request: GET /products
  caller: old-app
  expect: caller
- name: and so does the new one
  request: GET /products
  install: {platform: apple, facts: {environment: production}}
  expect: verified
- name: an App Check token does not open the wallet
  request: GET /wallet/cards
  caller: old-app
  expect: credentials_missing
- name: the new app does
  request: GET /wallet/cards
  install: {platform: apple, facts: {environment: production}}
  expect: verified
- name: the load balancer checks health
  request: GET /health
  expect: public
