version: 2
project_name: kubectl-slicekeeper

builds:
  - main: ./cmd/kubectl-slicekeeper
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    ignore:
      - {goos: windows, goarch: arm64}
    # With these, a commit always gives the same binaries.
    flags: [-trimpath]
    mod_timestamp: "{{ .CommitTimestamp }}"
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]

archives:
  - name_template: "{{ .ProjectName }}_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    format_overrides:
      - {goos: windows, formats: [zip]}

checksum:
  name_template: checksums.txt

krews:
  - name: slicekeeper
    homepage: https://github.com/slicekeeper/slicekeeper
    short_description: Inspect the devices of DRA drivers
    description: |
      Shows the pools and devices of any Dynamic Resource Allocation driver and
      what is wrong with them, takes devices out of service, and tries filter
      rules before they are applied.
    # The manifest is published with the archives, not pushed to an index.
    skip_upload: true

release:
  github: {owner: slicekeeper, name: slicekeeper}
  prerelease: auto
  extra_files:
    - glob: dist/krew/slicekeeper.yaml
