name: AI eval
description: Run LLM evals, compare them with the base branch, and report on the pull request.
branding:
  icon: check-circle
  color: green

inputs:
  selectors:
    description: The modules to run, as paths or parts of paths, with spaces or lines between. All by default.
    default: ""
  working-directory:
    description: The project's folder.
    default: .
  name:
    description: Keeps several uses in one repository apart. Each name has its own baseline and comment.
    default: ""
  concurrency:
    description: Trials in flight at once. The config decides by default.
    default: ""
  threshold:
    description: The mean that every metric needs, from 0 to 1. The modules and the config decide by default.
    default: ""
  baseline-branch:
    description: >-
      The branches that pull requests are merged into, as names or patterns. A regression does not fail
      their own runs. The repository's default branch by default.
    default: ""
  baseline-file:
    description: A run document to compare with, in place of looking one up.
    default: ""
  require-baseline:
    description: Fail when there is no baseline or it has expired, in place of letting thresholds decide.
    default: "false"
  reuse:
    description: Give a request that the baseline made too the baseline's reply, in place of calling the model.
    default: "false"
  refresh-days:
    description: With `reuse`, a run on main takes over the last baseline's replies while they are under this many days old.
    default: ""
  shard:
    description: I/N runs one share of the cases. `join` joins the shares and gives the verdict.
    default: ""
  private:
    description: Leave case text and model replies out of the comment, the summary, the log and the artifact.
    default: "false"
  comment:
    description: Keep a comment on the pull request.
    default: "true"
  fail:
    description: Fail the job when the verdict is not a pass. A run that can't start fails it either way.
    default: "true"
  retention-days:
    description: >-
      The days for which GitHub keeps the artifact that this job uploads, also if that is a baseline.
      The repository's setting by default.
    default: ""
  token:
    description: "Needs `actions: read`, `contents: read` and, to comment, `pull-requests: write`."
    default: ${{ github.token }}

outputs:
  verdict:
    description: "`pass`, `fail` or `error`. Empty in a shard that ran, and in the follow-up for forks."
    value: ${{ steps.conclude.outputs.verdict }}
  run-file:
    description: The path of the run document. Empty when the run could not start.
    value: ${{ steps.run.outputs.run-file }}
  artifact-name:
    description: The name of the artifact that was uploaded.
    value: ${{ steps.run.outputs.artifact-name }}
  artifact-path:
    description: The folder that was uploaded.
    value: ${{ steps.run.outputs.artifact-path }}

runs:
  using: composite
  steps:
    - name: Install ai-eval
      id: install
      shell: bash
      env:
        AI_EVAL_FOLDER: ${{ inputs.working-directory }}
      run: exec "$(command -v python || command -v python3)" "$GITHUB_ACTION_PATH/action/install.py"

    - name: Run the evals
      id: run
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        AI_EVAL_FOLDER: ${{ inputs.working-directory }}
        AI_EVAL_PYTHON: ${{ steps.install.outputs.python }}
        AI_EVAL_INSTALL_NOTE: ${{ steps.install.outputs.note }}
        AI_EVAL_SELECTORS: ${{ inputs.selectors }}
        AI_EVAL_NAME: ${{ inputs.name }}
        AI_EVAL_CONCURRENCY: ${{ inputs.concurrency }}
        AI_EVAL_THRESHOLD: ${{ inputs.threshold }}
        AI_EVAL_BASELINE_BRANCH: ${{ inputs.baseline-branch }}
        AI_EVAL_BASELINE_FILE: ${{ inputs.baseline-file }}
        AI_EVAL_REQUIRE_BASELINE: ${{ inputs.require-baseline }}
        AI_EVAL_REUSE: ${{ inputs.reuse }}
        AI_EVAL_REFRESH_DAYS: ${{ inputs.refresh-days }}
        AI_EVAL_SHARD: ${{ inputs.shard }}
        AI_EVAL_PRIVATE: ${{ inputs.private }}
        AI_EVAL_COMMENT: ${{ inputs.comment }}
        AI_EVAL_FAIL: ${{ inputs.fail }}
        AI_EVAL_RETENTION_DAYS: ${{ inputs.retention-days }}
      run: exec bash "$GITHUB_ACTION_PATH/action/run.sh"

    # A red run is uploaded too. The job stays failed through the steps that follow.
    - name: Upload the run
      id: upload
      if: ${{ !cancelled() && steps.run.outputs.artifact-name != '' }}
      continue-on-error: true # The last step decides whether a failed upload fails the job.
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.run.outputs.artifact-name }}
        path: ${{ steps.run.outputs.artifact-path }}
        if-no-files-found: error
        retention-days: ${{ inputs.retention-days }}
        # On a first attempt, a name that is taken means two uses without a `name`, which must not pass.
        overwrite: ${{ github.run_attempt != '1' }}

    - name: Conclude
      id: conclude
      if: ${{ always() }}
      shell: bash
      env:
        EXIT_CODE: ${{ steps.run.outputs.exit-code }}
        VERDICT: ${{ steps.run.outputs.verdict }}
        UPLOAD: ${{ steps.upload.outcome }}
        ARTIFACT_NAME: ${{ steps.run.outputs.artifact-name }}
        GITHUB_TOKEN: ${{ inputs.token }}
        AI_EVAL_PYTHON: ${{ steps.install.outputs.python }}
        AI_EVAL_NAME: ${{ inputs.name }}
        AI_EVAL_SHARD: ${{ inputs.shard }}
        AI_EVAL_COMMENT: ${{ inputs.comment }}
      run: exec bash "$GITHUB_ACTION_PATH/action/conclude.sh"
