# attestgate test policies/tests/bank.yaml --policy policies/bank.yaml
- name: a current Android phone can pay
  request: POST /payments/new
  install:
    platform: android
    facts: &current
      {app: PLAY_RECOGNIZED, device: [MEETS_DEVICE_INTEGRITY, MEETS_STRONG_INTEGRITY], key: tee, boot: verified,
       testing: false, patch_age: 30}
  expect: verified
  tier: strong
- name: a rooted phone needs a second factor to pay
  request: POST /payments/new
  install: {platform: android, facts: {<<: *current, boot: unverified}}
  expect: step_up_required
- name: and pays once it has given one
  request: POST /payments/new
  install: {platform: android, step_up: true, facts: {<<: *current, boot: unverified}}
  expect: verified
- name: it can reach the second factor
  request: POST /auth/code
  install: {platform: android, facts: {<<: *current, boot: unverified}}
  repeat: 5
  expect: verified
- name: but cannot guess at it
  request: POST /auth/code
  install: {platform: android, facts: {<<: *current, boot: unverified}}
  repeat: 6
  expect: rate_limited
- name: a payment needs fresh evidence
  request: POST /payments/new
  install: {platform: apple, proof: signed, facts: {environment: production}}
  expect: evidence_required
- name: another spelling of the path needs it too
  request: POST /Payments/new
  install: {platform: apple, proof: signed, facts: {environment: production}}
  expect: evidence_required
- name: a TestFlight build reads its balance
  request: GET /accounts/1
  install: {platform: apple, facts: {environment: production, launch: testflight}}
  expect: verified
  tier: standard
- name: anyone finds a branch
  request: GET /branches/near
  expect: public
- name: a script reads no balance
  request: GET /accounts/1
  expect: credentials_missing
