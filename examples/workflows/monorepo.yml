name: AI eval

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  merge_group:
  push:
    branches: [main]
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  evals:
    name: AI eval (${{ matrix.project }})
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      actions: read # to find the baseline
      contents: read
      pull-requests: write # to comment
    strategy:
      fail-fast: false
      matrix:
        project: [services/search, services/support]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install -r requirements.txt
        working-directory: ${{ matrix.project }}
      - uses: org/ai-eval-action@v1 # zizmor: ignore[unpinned-uses]
        with:
          name: ${{ matrix.project }}
          working-directory: ${{ matrix.project }}
          reuse: true
