# Runs the linters and every test on a pull request.
name: test
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    container:
      image: swift:6.3-bookworm
      # So that the processes which the tests kill are reaped.
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      # scripts/setup takes from it the programs that Debian lacks.
      - uses: mamba-org/setup-micromamba@v3
        with: {init-shell: none, micromamba-binary-path: /usr/local/bin/micromamba}
      - name: Let git read a checkout that another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
