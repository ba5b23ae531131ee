#!/usr/bin/env bash
# The Action's last step. It passes only if `ai-eval github` reached its end and said so: a process that
# project code ends early can exit 0 too.
set -euo pipefail

if [ -z "$EXIT_CODE" ]; then
  echo "verdict=error" >> "$GITHUB_OUTPUT"
  why="ai-eval ended without a result. The job's log shows how far it got"
  echo "$why."
  printf '### ❌ AI eval: ended without a result\n\nThe log of this job shows how far it got.\n' >> "$GITHUB_STEP_SUMMARY"
  # An earlier green comment must not outlive this run.
  if [[ -n $AI_EVAL_PYTHON && $AI_EVAL_COMMENT != [Ff]* && $AI_EVAL_SHARD != */* ]]; then
    GITHUB_OUTPUT="" GITHUB_STEP_SUMMARY="" \
      "$AI_EVAL_PYTHON" -P -m ai_eval github --name="$AI_EVAL_NAME" --cannot-start="$why" 2>&1 || true
  fi
  exit 2
fi
echo "verdict=$VERDICT" >> "$GITHUB_OUTPUT"
if [ "$UPLOAD" = failure ]; then
  "$AI_EVAL_PYTHON" -I "$GITHUB_ACTION_PATH/action/upload_failure.py" || exit 2
fi
exit "$EXIT_CODE"
