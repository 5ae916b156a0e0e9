# attestgate test policies/tests/accounts.yaml --policy policies/accounts.yaml
- name: a weak phone signs up
  request: POST /signup
  install: {platform: android}
  expect: verified
  tier: low
- name: but not four times in an hour
  request: POST /signup
  install: {platform: android}
  repeat: 4
  expect: rate_limited
- name: an install of a leaked key cannot sign up
  request: POST /signup
  install: {platform: android, signals: [shared_key]}
  expect: abuse_suspected
- name: an honest owner of that key is asked for a second factor
  request: GET /orders
  install: {platform: android, signals: [shared_key]}
  expect: step_up_required
- name: and then passes
  request: GET /orders
  install: {platform: android, signals: [shared_key], step_up: true}
  expect: verified
- name: a script cannot log in
  request: POST /login
  body: '{"username": "ann", "password": "a guess"}'
  expect: credentials_missing
- name: an iPhone can
  request: POST /login
  install: {platform: apple, facts: {environment: production}}
  body: '{"username": "ann", "password": "right"}'
  expect: verified
- name: a second name cannot hide behind the first
  request: POST /login
  install: {platform: apple, facts: {environment: production}}
  body: '{"username": "nobody", "Username": "ann", "password": "a guess"}'
  expect: request_malformed
- name: a fourth code is not sent
  request: POST /otp/send
  install: {platform: android}
  body: '{"phone": "+15550100"}'
  repeat: 4
  expect: rate_limited
- name: a sixth try at a code is refused
  request: POST /otp/check
  install: {platform: android}
  body: '{"phone": "+15550100", "code": "123456"}'
  repeat: 6
  expect: rate_limited
- name: anyone resets a password
  request: POST /password/reset
  expect: public
- name: but not without end
  request: POST /password/reset
  repeat: 31
  expect: rate_limited
