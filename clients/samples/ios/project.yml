# An app that runs the manual's first-device checks. With Xcode 26 and XcodeGen, in this folder:
#   ../../../scripts/client-package attestgate-swift && xcodegen && open Sample.xcodeproj
# Choose your team, and add the app's ID to the policy's `app_ids`.
name: Sample
packages:
  attestgate:
    path: attestgate-swift
targets:
  Sample:
    type: application
    platform: iOS
    deploymentTarget: "15.0"
    sources: [Sources]
    dependencies:
      - package: attestgate
        product: AttestGateKit
    entitlements:
      path: Sample.entitlements
      properties:
        com.apple.developer.devicecheck.appattest-environment: development
    settings:
      PRODUCT_BUNDLE_IDENTIFIER: com.example.attestgate.sample
      MARKETING_VERSION: "1.0"
      CURRENT_PROJECT_VERSION: 1
      SWIFT_VERSION: "6.0"
      GENERATE_INFOPLIST_FILE: true
      INFOPLIST_KEY_UILaunchScreen_Generation: true
      ASSETCATALOG_COMPILER_APPICON_NAME: ""
    scheme: {}
