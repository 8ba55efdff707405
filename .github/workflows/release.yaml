# Needs the repository's variables REGISTRY, such as registry.example.com/acme, and REGISTRY_USERNAME, and its secret
# REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USERNAME: ${{ vars.REGISTRY_USERNAME }}

defaults:
  run:
    shell: bash

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.tag.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: tag
        name: Check the tag against the crate's version
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "kiteline").version')
          if [ "v$version" != "$GITHUB_REF_NAME" ]; then
            echo "The tag is $GITHUB_REF_NAME, but Cargo.toml says $version" >&2
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"
      - name: Check that there is a registry to publish to
        run: |
          : "${REGISTRY:?set this variable of the repository}" "${REGISTRY_USERNAME:?set this variable of the repository}"

  binary:
    needs: [check, version]
    strategy:
      matrix:
        include:
          # The oldest runners, so that the binaries ask for an old glibc.
          - { platform: linux-amd64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: kiteline-${{ needs.version.outputs.version }}-${{ matrix.platform }}.tar.gz
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: cargo build --locked --release --package kiteline --features embeddings
      - run: |
          target/release/kiteline --version
          tar -czf "$ARCHIVE" LICENSE -C target/release kiteline
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}

  image:
    needs: [check, version]
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: ${{ vars.REGISTRY }}/kiteline:${{ needs.version.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" --version
      - env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
          docker push "$IMAGE"

  publish:
    needs: [version, binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: Join the images under one tag
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
          image=$REGISTRY/kiteline:$VERSION
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Point the chart and the manifest at that image
        run: |
          sed -i "s|localhost/kiteline|$REGISTRY/kiteline|" charts/kiteline/values.yaml deploy/kiteline.yaml
          helm package charts/kiteline --destination dist
          for file in crds/*.yaml deploy/kiteline.yaml; do echo ---; cat "$file"; done > dist/kiteline.yaml
      - name: Publish the chart and the release
        env:
          GH_TOKEN: ${{ github.token }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
          helm push "dist/kiteline-$VERSION.tgz" "oci://$REGISTRY/charts"
          (cd dist && sha256sum -- kiteline* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
