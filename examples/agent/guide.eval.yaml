name: guide
workdir: site
command: ["{python}", "{here}/agent.py", "{agent}"]
matrix:
  agent: [careful, sloppy]
threshold: 1
cases:
  - id: add-section
    input: Add a section "Descaling" to the end of guide.md that says "Boil vinegar and water once a month."
    expected: "## Descaling\n\nBoil vinegar and water once a month."
  - id: rename-heading
    input: Rename the heading "Setup" in guide.md to "First use".
    expected: "## First use\n\nRinse the kettle"
  - id: fix-typo
    input: Fix the typo "claen" in guide.md. It should be "clean".
    # The contents must stay as they are.
    expected: |
      keep it clean.

      <!-- contents -->
      - [Setup](#setup)
      - [Boiling](#boiling)
      - [Cleaning](#cleaning)
      <!-- /contents -->
evaluators:
  - {key: change-landed, method: file_contains, path: guide.md}
  - {key: contents-right, method: changes_nothing, command: ["{python}", "{here}/contents.py", guide.md]}
  - {key: nothing-else, method: only_changed, paths: [guide.md]}
controls:
  - {name: careful, expect: pass, params: {agent: careful}}
  - {name: only talks, expect: fail, output: Done., metrics: [change-landed]}
  - {name: untidy, expect: fail, params: {agent: sloppy}, metrics: [nothing-else]}
  - name: stale contents
    expect: fail
    params: {agent: sloppy}
    cases: [add-section, rename-heading]
    metrics: [contents-right]
