name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-latest
    # Longer than the tests' own timeouts, since a job that is cancelled keeps no logs.
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, compat, test-kind]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      # The health scenarios make a VLAN, and kind's nodes use this kernel.
      - if: matrix.target == 'test-kind'
        run: sudo modprobe 8021q
      - run: make ${{ matrix.target }}
      - if: failure() && matrix.target == 'test-kind'
        uses: actions/upload-artifact@v4
        with:
          name: kind-logs
          path: bin/kind-logs
          retention-days: 14
