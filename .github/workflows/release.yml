# A tag v1.2.3 drafts a release with the binaries and the npm packages. Publishing anything is left to a person.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu, npm: linux-x64 }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, npm: linux-arm64 }
          - { os: macos-latest, target: aarch64-apple-darwin, npm: darwin-arm64 }
          - { os: macos-latest, target: x86_64-apple-darwin, npm: darwin-x64 }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, npm: windows-x64 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.npm }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update
      - run: cargo build --locked --profile dist --target "$TARGET"
      - name: Try the binary, and archive it
        run: |
          program=target/$TARGET/dist/routewatch
          [ "$RUNNER_OS" != Windows ] || program=$program.exe
          [ "$("$program" --version)" = "routewatch ${GITHUB_REF_NAME#v}" ]
          "$program" demo
          scripts/archive "$program" "$TARGET" dist
          cp "$program" "dist/$PLATFORM.bin"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.npm }}
          path: dist

  draft:
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Pack the npm packages
        run: |
          binaries=()
          for binary in dist/*.bin; do binaries+=("$(basename "$binary" .bin)=$binary"); done
          node npm/pack.js dist "${binaries[@]}"
          rm dist/*.bin
          (cd dist && sha256sum -- *.tgz *.tar.gz >SHA256SUMS)
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
