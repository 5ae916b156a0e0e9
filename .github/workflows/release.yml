# A tag vX.Y.Z publishes the gateway for amd64 and arm64, its Helm chart and the client packages. See CONTRIBUTING.md.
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
    strategy:
      matrix:
        architecture: [amd64, arm64]
    runs-on: ${{ matrix.architecture == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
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
      - name: Check that the tag, the binary, the chart and the clients have the number in VERSION
        run: |
          version=$(cat VERSION)
          test "$GITHUB_REF_NAME" = "v$version"
          test "$(.build/release/attestgate --version)" = "attestgate $version"
          scripts/set-version
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          git diff --exit-code
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.architecture }}
          path: dist
          if-no-files-found: error

  install:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        architecture: [amd64, arm64]
        system: ["debian:12", "debian:13", "ubuntu:22.04", "ubuntu:24.04"]
    runs-on: ${{ matrix.architecture == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    container: ${{ matrix.system }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with:
          name: dist-${{ matrix.architecture }}
          path: dist
      - run: scripts/check-install dist

  image:
    strategy:
      matrix:
        architecture: [amd64, arm64]
    runs-on: ${{ matrix.architecture == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 60
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build the image, and run its demo as the chart would run it
        run: |
          docker build --tag "attestgate:$ARCHITECTURE" .
          docker run --rm --read-only --tmpfs /tmp --cap-drop ALL --network none "attestgate:$ARCHITECTURE" demo
          docker save --output "$RUNNER_TEMP/$ARCHITECTURE.tar" "attestgate:$ARCHITECTURE"
      - uses: actions/upload-artifact@v6
        with:
          name: image-${{ matrix.architecture }}
          path: ${{ runner.temp }}/${{ matrix.architecture }}.tar
          if-no-files-found: error

  clients:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Pack the client libraries
        run: |
          mkdir dist
          for kind in swift maven flutter; do
            scripts/client-package "$RUNNER_TEMP/$kind" "$kind"
            tar -czf "dist/attestgate-$kind-$(cat VERSION).tar.gz" -C "$RUNNER_TEMP/$kind" .
          done
          for kind in web react-native; do
            scripts/client-package "$RUNNER_TEMP/$kind" "$kind"
            npm pack "$RUNNER_TEMP/$kind" --pack-destination dist
          done
      - uses: actions/upload-artifact@v6
        with: {name: dist-clients, path: dist, if-no-files-found: error}

  publish:
    needs: [install, image, clients]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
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
        with: {pattern: dist-*, path: dist, merge-multiple: true}
      - uses: actions/download-artifact@v7
        with: {pattern: image-*, path: images, merge-multiple: true}
      - uses: azure/setup-helm@v5
      - name: Package the chart, with this image as its default
        run: |
          sed -i "s|^  repository: attestgate\$|  repository: ${IMAGE:?set the repository variable IMAGE}|" \
            deploy/helm/attestgate/values.yaml
          helm lint --strict deploy/helm/attestgate
          helm package deploy/helm/attestgate --destination dist
          cd dist && sha256sum attestgate* >SHA256SUMS
      - name: Push the image, under one tag for both architectures
        id: image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          tag=$IMAGE:$(cat VERSION)
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          for architecture in amd64 arm64; do
            docker load --input "images/$architecture.tar"
            docker tag "attestgate:$architecture" "$tag-$architecture"
            docker push "$tag-$architecture"
          done
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
          digest=$(docker buildx imagetools inspect "$tag" --format '{{json .Manifest}}' | jq -er .digest)
          echo "digest=$digest" >>"$GITHUB_OUTPUT"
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

  # Each of the rest is a job of its own, so that one which fails can be run again alone.
  publish-tag:
    needs: publish
    strategy:
      fail-fast: false
      matrix:
        kind: [swift, flutter]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with: {name: dist-clients, path: dist}
      - name: Unpack the package
        env:
          KIND: ${{ matrix.kind }}
        run: mkdir package && tar -xzf "dist/attestgate-$KIND-$(cat VERSION).tar.gz" -C package
      - name: Tag it for SwiftPM, in a repository of its own
        if: matrix.kind == 'swift'
        env:
          GH_TOKEN: ${{ secrets.SWIFT_TOKEN }}
          REPOSITORY: ${{ vars.SWIFT_REPOSITORY || format('{0}/attestgate-swift', github.repository_owner) }}
        run: |
          : "${GH_TOKEN:?set the secret SWIFT_TOKEN to a token that may push to $REPOSITORY}"
          gh auth setup-git
          scripts/publish-tree package "$GITHUB_SERVER_URL/$REPOSITORY" "$(cat VERSION)" main
      - name: Tag it for pub, in this repository
        if: matrix.kind == 'flutter'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          scripts/publish-tree package "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "flutter-$GITHUB_REF_NAME"

  publish-maven:
    needs: publish
    if: vars.MAVEN_URL != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: release
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Publish to the Maven repository
        env:
          MAVEN_URL: ${{ vars.MAVEN_URL }}
          MAVEN_PASSWORD: ${{ secrets.MAVEN_PASSWORD }}
          OWN_TOKEN: ${{ github.token }}
          ORG_GRADLE_PROJECT_targetUsername: ${{ vars.MAVEN_USER || github.actor }}
        run: |
          # The workflow's own token goes to GitHub alone.
          host=$(cut -d/ -f3 <<<"$MAVEN_URL")
          if [[ $host == *."${GITHUB_SERVER_URL#https://}" ]]; then MAVEN_PASSWORD=${MAVEN_PASSWORD:-$OWN_TOKEN}; fi
          export ORG_GRADLE_PROJECT_targetPassword=${MAVEN_PASSWORD:?set the secret MAVEN_PASSWORD}
          unset OWN_TOKEN
          clients/android/gradlew -p clients/android -Ptarget="$MAVEN_URL" publish

  publish-npm:
    needs: publish
    if: vars.NPM_REGISTRY != ''
    strategy:
      fail-fast: false
      matrix:
        kind: [web, react-native]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: release
    steps:
      - uses: actions/download-artifact@v7
        with: {name: dist-clients, path: dist}
      - name: Publish to the npm registry
        env:
          KIND: ${{ matrix.kind }}
          REGISTRY: ${{ vars.NPM_REGISTRY }}
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          place=${REGISTRY#*:}
          npm config set "${place%/}/:_authToken" "${NPM_TOKEN:?set the secret NPM_TOKEN}"
          npm publish "./dist/attestgate-$KIND-${GITHUB_REF_NAME#v}.tgz" --registry "$REGISTRY" --access public
