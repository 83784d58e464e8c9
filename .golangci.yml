version: "2"
linters:
  enable: [errorlint, misspell, unconvert, wastedassign]
  settings:
    misspell:
      mode: restricted
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
