# No file names are passed: a change to a dataset, or to the code under test, can break a module too.
- id: ai-eval-check
  name: ai-eval --check
  description: Load and validate every eval module in the project's own environment. Calls no model.
  entry: ai-eval --check
  language: system
  pass_filenames: false
  always_run: true

- id: ai-eval-schema
  name: ai-eval schema
  description: Validate the config and data modules, and compile Python ones. Needs no environment.
  entry: ai-eval --check --no-import
  language: python
  pass_filenames: false
  files: (?i)(\.eval\.(py|ya?ml|toml|json)|(^|/)(ai-eval|pyproject)\.toml)$
