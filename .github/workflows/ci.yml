name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - uses: mamba-org/setup-micromamba@v2
      - uses: google-github-actions/setup-gcloud@v2
        with: { install_components: pubsub-emulator }
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/weir-dev
            !~/.cache/weir-dev/ci-target/debug/incremental
          key: linux-${{ hashFiles('Cargo.lock', 'scripts/**') }}
          restore-keys: linux-
      - run: .ci/run

  # The test services need Linux, so this runs the tests that need none.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0 && rustup component add clippy
      - run: cargo clippy --locked -- --deny warnings
      - run: cargo test --locked --lib
      - run: cargo run --locked -- why -c demo://
