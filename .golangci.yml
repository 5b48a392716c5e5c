# One configuration for both modules. Tests are linted too.
version: "2"

run:
  tests: true
  allow-serial-runners: true

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errcheck
    - errorlint
    - govet
    - ineffassign
    - misspell
    - nolintlint
    - staticcheck
    - unconvert
    - unused
    - usestdlibvars
  settings:
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # The QF checks are an editor's refactorings, not faults.
      checks: [all, -QF*]
  exclusions:
    # An unchecked Close, Remove or print.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
