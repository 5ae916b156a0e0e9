# attestgate test policies/tests/leaderboard.yaml --policy policies/leaderboard.yaml
- name: anyone reads a board
  request: GET /boards/weekly
  expect: public
- name: a stranger cannot write to one
  request: POST /boards/weekly
  expect: credentials_missing
- name: a new iPhone is ranked before it has a fraud metric
  request: POST /scores/ranked
  install: {platform: apple, facts: {environment: production}}
  expect: verified
- name: a farm is not
  request: POST /scores/ranked
  install: {platform: apple, facts: {environment: production, fraud_metric: 40}}
  expect: tier_insufficient
- name: but it still plays
  request: POST /scores/casual
  install: {platform: apple, facts: {environment: production, fraud_metric: 40}}
  expect: verified
  tier: casual
- name: the seventh score in a minute is refused
  request: POST /scores/ranked
  install: {platform: apple, facts: {environment: production}}
  repeat: 7
  expect: rate_limited
- name: a replay uploads by grant
  request: PUT /replays/42
  install: {platform: android, proof: grant}
  expect: verified
- name: a score does not
  request: POST /scores/casual
  install: {platform: android, proof: grant}
  expect: grant_not_allowed
