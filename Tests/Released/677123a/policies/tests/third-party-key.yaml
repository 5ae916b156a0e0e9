# attestgate test policies/tests/third-party-key.yaml --policy policies/third-party-key.yaml
- name: the app asks the model
  request: POST /model/v1/chat/completions
  install: &app {facts: {environment: production}}
  expect: verified
- name: twenty times an hour at most
  request: POST /model/v1/chat/completions
  install: *app
  repeat: 21
  expect: rate_limited
- name: the key opens nothing else at the provider
  request: POST /model/v1/fine_tuning/jobs
  install: *app
  expect: no_route
- name: not by a dot segment either
  request: POST /model/v1/chat/completions/../../files
  install: *app
  expect: path_ambiguous
- name: a script cannot spend the key
  request: GET /maps/v1/geocode?q=Oslo
  expect: credentials_missing
