name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal -c clippy -c rustfmt --no-self-update
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - if: runner.os == 'Linux'
        name: Every test, the linters and the install check
        run: .ci/run

      - if: runner.os == 'macOS'
        name: The tests that need neither Linux, nor a browser, llama.cpp or the Python SDK
        run: |
          brew install prometheus postgresql@17 openssl
          PATH="$(brew --prefix postgresql@17)/bin:$(brew --prefix openssl)/bin:$PATH"
          npm ci --prefix tests/node
          TEST_WITH_POSTGRES=1 cargo test --locked --no-fail-fast --lib -- --include-ignored
          cargo test --locked --no-fail-fast --test e2e -- --include-ignored api:: bridge:: capture:: desktop:: eval:: filesystem:: fix:: \
            harvest:: hooks:: import:: init:: limits:: overlay:: privacy:: proxy:: relay:: release:: sweep:: team:: tutorial::

      - if: runner.os == 'Windows'
        name: The tests that need only Rust, and the main job on Node.js
        run: |
          npm ci --prefix tests/node
          cargo test --locked --no-fail-fast
          cargo test --locked --test e2e -- --ignored desktop:: filesystem::one_changed_entry
