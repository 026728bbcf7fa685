name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          # The release notes list the commits since the last tag.
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          # What is published does not come from a cache that other runs have written.
          cache: false
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          install-only: true
      - run: make test-unit
      - run: make release PUBLISH=1
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
