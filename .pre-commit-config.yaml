# The tools come from the environment that `make test` sets up.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        pass_filenames: false
        types: [python]
      - id: schemas
        name: schemas are up to date
        entry: make schemas
        language: system
        pass_filenames: false
        files: ^(src|schema|scripts)/
      - id: examples
        name: ai-eval --check on the examples
        entry: sh -ec 'for example in examples/*/; do (cd "$example" && ../../.venv/bin/ai-eval --check); done'
        language: system
        pass_filenames: false
        files: ^(src|examples)/
