version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      enable-all: true
      # A test may go on after an unexpected error to show more.
      disable: [require-error]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/slicekeeper/slicekeeper]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
