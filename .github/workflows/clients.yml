# Builds the sample apps, and new apps with the React Native and Flutter packages, with the vendors' own SDKs.
name: clients
on:
  pull_request:
    paths:
      - clients/**
      - Sources/AttestGateKit/**
      - scripts/client-package*
      - scripts/client-packages/**
      - docs/cross-platform.md
      - .github/workflows/clients.yml
  push:
    branches: [main]
  # A new SDK can break a package that has not changed.
  schedule:
    - cron: "17 5 * * 1"
permissions:
  contents: read
concurrency:
  group: clients-${{ github.ref }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash

jobs:
  ios:
    runs-on: macos-26
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: brew install xcodegen
      - name: Build the sample for a device and for the simulator
        working-directory: clients/samples/ios
        run: |
          xcodegen
          for platform in iOS "iOS Simulator"; do
            xcodebuild -project Sample.xcodeproj -scheme Sample -destination "generic/platform=$platform" \
              CODE_SIGNING_ALLOWED=NO build
          done

  android:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: scripts/client-package clients/samples/android/attestgate maven
      - run: clients/android/gradlew -p clients/samples/android assembleDebug assembleRelease

  react-native:
    strategy:
      fail-fast: false
      matrix:
        platform: [android, ios]
        expo: [sdk-54, latest]
    runs-on: ${{ matrix.platform == 'ios' && 'macos-26' || 'ubuntu-24.04' }}
    timeout-minutes: 60
    env:
      EXPO: ${{ matrix.expo }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Add the packed library and the manual's examples to a new app
        run: |
          scripts/client-package "$RUNNER_TEMP/package" react-native
          npx --yes create-expo-app@latest "$RUNNER_TEMP/app" --template "expo-template-blank-typescript@$EXPO"
          cd "$RUNNER_TEMP/app"
          awk '/^```/ { inside = /^```ts$/; next } inside' "$GITHUB_WORKSPACE/docs/cross-platform.md" >quick-start.ts
          test -s quick-start.ts
          echo 'import "./quick-start";' >>index.ts
          npm install "./$(npm pack --silent ../package)"
          npx expo install expo-crypto expo-file-system
          jq '.expo |= (.plugins += ["@attestgate/react-native"] | .ios.bundleIdentifier = "com.example.shop"
            | .android.package = "com.example.shop")' app.json >changed.json
          mv changed.json app.json
      - name: Build it
        run: |
          cd "$RUNNER_TEMP/app"
          npx tsc --noEmit
          npx expo export --platform "$PLATFORM"
          npx expo prebuild --platform "$PLATFORM"
          if [[ $PLATFORM == ios ]]; then
            xcodebuild -workspace ios/app.xcworkspace -scheme app -destination generic/platform=iOS \
              CODE_SIGNING_ALLOWED=NO build
          else
            android/gradlew -p android -PreactNativeArchitectures=arm64-v8a assembleRelease
          fi

  flutter:
    strategy:
      fail-fast: false
      matrix:
        platform: [android, ios]
        # The oldest uses CocoaPods, and the newest SwiftPM.
        flutter: ["3.35.0", stable]
    runs-on: ${{ matrix.platform == 'ios' && 'macos-26' || 'ubuntu-24.04' }}
    timeout-minutes: 45
    env:
      FLUTTER: ${{ matrix.flutter }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Install Flutter
        run: |
          git clone --filter=blob:none --branch "$FLUTTER" "$GITHUB_SERVER_URL/flutter/flutter" "$RUNNER_TEMP/flutter"
          echo "$RUNNER_TEMP/flutter/bin" >>"$GITHUB_PATH"
      - name: Add the package and the manual's examples to a new app
        run: |
          flutter create --empty --platforms "$PLATFORM" "$RUNNER_TEMP/app"
          scripts/client-package "$RUNNER_TEMP/app/packages/attestgate" flutter
          cp clients/flutter/example/dio_adapter.dart "$RUNNER_TEMP/app/lib/"
          cd "$RUNNER_TEMP/app"
          awk '/^```/ { inside = /^```dart$/; next } inside' "$GITHUB_WORKSPACE/docs/cross-platform.md" >lib/quick_start.dart
          test -s lib/quick_start.dart
          flutter pub add http dio 'attestgate:{"path":"packages/attestgate"}'
      - name: Build it
        run: |
          cd "$RUNNER_TEMP/app"
          flutter analyze --no-fatal-infos
          if [[ $PLATFORM == ios ]]; then flutter build ios --no-codesign; else flutter build apk --release; fi
