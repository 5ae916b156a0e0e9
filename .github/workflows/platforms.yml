# Builds the gateway and runs its Swift tests where `.ci/run` does not: on macOS, and on Linux for arm64.
name: platforms
on:
  pull_request:
    paths: [Package.swift, Sources/**, Tests/**, scripts/**, .github/workflows/platforms.yml]
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: platforms-${{ github.ref }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash

jobs:
  macos:
    runs-on: macos-26
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: brew install pkgconf openssl@3 libuv hiredis libnghttp2 libyaml redis
      - name: Build it as a developer would, and run its demo
        run: scripts/build && .build/release/attestgate demo
      - name: Run the Swift tests
        run: |
          ulimit -n 10240
          # Tests play several clients, and macOS has only the first loopback address.
          for last in {2..9}; do sudo ifconfig lo0 alias "127.0.0.$last"; done
          swift build --build-tests
          ATTESTGATE_BINARY=$PWD/.build/debug/attestgate swift test --skip-build --no-parallel

  arm64:
    runs-on: ubuntu-24.04-arm
    container:
      image: swift:6.3-bookworm
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Let git read a checkout that another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: scripts/test
