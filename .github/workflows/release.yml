# A tag vX.Y.Z publishes the .deb, the tarball, the image and the Helm chart. See CONTRIBUTING.md.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    container: swift:6.3-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build the packages
        env: {ATTESTGATE_STRICT: "1"}
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends dpkg-dev
          scripts/package
      - name: Check that the tag, the binary and the chart have the number in VERSION
        run: |
          version=$(cat VERSION)
          test "$GITHUB_REF_NAME" = "v$version"
          test "$(.build/release/attestgate --version)" = "attestgate $version"
          grep -Fx "version: $version" deploy/helm/attestgate/Chart.yaml
          grep -Fx "appVersion: $version" deploy/helm/attestgate/Chart.yaml
      - uses: actions/upload-artifact@v6
        with: {name: packages, path: dist, if-no-files-found: error}

  install:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        system: ["debian:12", "debian:13", "ubuntu:22.04", "ubuntu:24.04"]
    container: ${{ matrix.system }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with: {name: packages, path: dist}
      - run: scripts/check-install dist

  publish:
    needs: install
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    env:
      # The image's name without a tag, starting with its registry's host.
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with: {name: packages, path: dist}
      - uses: azure/setup-helm@v5
      - name: Build the image, and run its demo as the chart would run it
        run: |
          docker build --tag "${IMAGE:?set the repository variable IMAGE}:${GITHUB_REF_NAME#v}" .
          docker run --rm --read-only --tmpfs /tmp --cap-drop ALL --network none "$IMAGE:${GITHUB_REF_NAME#v}" demo
      - name: Package the chart, with this image as its default
        run: |
          sed -i "s|^  repository: attestgate\$|  repository: $IMAGE|" deploy/helm/attestgate/values.yaml
          helm lint --strict deploy/helm/attestgate
          helm package deploy/helm/attestgate --destination dist
          cd dist && sha256sum attestgate* >SHA256SUMS
      - name: Push the image
        id: image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}"
          pushed=$(docker inspect --format '{{index .RepoDigests 0}}' "$IMAGE:${GITHUB_REF_NAME#v}")
          echo "digest=${pushed#*@}" >>"$GITHUB_OUTPUT"
      - uses: actions/attest-build-provenance@v4
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
      - uses: actions/attest-build-provenance@v4
        with: {subject-path: dist/attestgate*}
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
          DIGEST: ${{ steps.image.outputs.digest }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes --notes "The image is $IMAGE@$DIGEST"
