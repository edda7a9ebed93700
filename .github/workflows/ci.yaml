name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The oldest Node on which a checkout installs. The scripts bring their own 22.
      - uses: actions/setup-node@v4
        with: { node-version: 20, cache: npm }
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 21 }
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Maven
        run: sudo apt-get update -q && sudo apt-get install -q -y --no-install-recommends maven
      - uses: actions/cache@v4
        with:
          path: ~/.cache/idsync
          key: tools-${{ hashFiles('.ci/run', 'scripts/keycloak-server.js') }}
      - run: .ci/run
