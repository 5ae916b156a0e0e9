# attestgate test policies/tests/exam.yaml --policy policies/exam.yaml
- name: a sound Android phone submits
  request: POST /exams/7/submit
  install:
    platform: android
    facts: &sound
      {app: PLAY_RECOGNIZED, device: MEETS_DEVICE_INTEGRITY, key: tee, boot: verified, testing: false, patch_age: 90,
       access_risk: KNOWN_INSTALLED}
  expect: verified
- name: not while an app records the screen
  request: POST /exams/7/submit
  install: {platform: android, facts: {<<: *sound, access_risk: [KNOWN_INSTALLED, UNKNOWN_CAPTURING]}}
  expect: tier_insufficient
- name: nor when Play does not say
  request: POST /exams/7/submit
  install: {platform: android, facts: {<<: *sound, access_risk: unreported}}
  expect: tier_insufficient
- name: a Mac with its protections off cannot sit the exam
  request: GET /exams/7
  install: {platform: apple, facts: {environment: production, os: macos, launch: app_store, mac_secure: false}}
  expect: tier_insufficient
- name: evidence from before the exam is too old
  request: GET /exams/7
  install: {platform: apple, attestation_age: 20m, facts: {environment: production, os: ios}}
  expect: attestation_stale
- name: a video player sends the token alone
  request: GET /lectures/1.m3u8
  install: {platform: android, proof: token}
  expect: verified
  tier: practice
- name: the CI credential reaches ordinary pages
  request: GET /profile
  install: {platform: debug}
  expect: verified
- name: and no exam
  request: GET /exams/7
  install: {platform: debug}
  expect: tier_insufficient
