#!/usr/bin/env bash
# Turns the Action's inputs into `ai-eval github`. An input left at its default adds no flag, so that a
# project can pin an ai-eval that is older than the Action.
set -euo pipefail
set -f # Inputs are split into words below, and never expanded as patterns.

arguments=(github)

option() { # FLAG VALUE
  if [ -n "$2" ]; then arguments+=("$1=$2"); fi
}

refuse() { # WHY, which ai-eval reports like any other reason not to start
  option --cannot-start "$1"
}

switch() { # INPUT VALUE FLAG-IF-TRUE FLAG-IF-FALSE
  local flag=""
  case "$2" in
    true | True | TRUE) flag=$3 ;;
    false | False | FALSE) flag=$4 ;;
    "") ;;
    *) refuse "The input $1 must be true or false, not '$2'" ;;
  esac
  if [ -n "$flag" ]; then arguments+=("$flag"); fi
}

cd -- "${AI_EVAL_FOLDER:-.}" 2> /dev/null ||
  refuse "The input working-directory names no folder: '$AI_EVAL_FOLDER'"
option --name "$AI_EVAL_NAME"
option --concurrency "$AI_EVAL_CONCURRENCY"
option --threshold "$AI_EVAL_THRESHOLD"
option --baseline "$AI_EVAL_BASELINE_FILE"
option --note "$AI_EVAL_INSTALL_NOTE"
for branch in $AI_EVAL_BASELINE_BRANCH; do option --baseline-branch "$branch"; done
if [ "$AI_EVAL_SHARD" = join ]; then arguments+=(--join); else option --shard "$AI_EVAL_SHARD"; fi
switch require-baseline "$AI_EVAL_REQUIRE_BASELINE" --require-baseline ""
switch reuse "$AI_EVAL_REUSE" --reuse ""
option --refresh-days "$AI_EVAL_REFRESH_DAYS"
switch private "$AI_EVAL_PRIVATE" --private ""
switch comment "$AI_EVAL_COMMENT" "" --no-comment
switch fail "$AI_EVAL_FAIL" "" --no-fail
[[ $AI_EVAL_RETENTION_DAYS =~ ^[0-9]*$ ]] ||
  refuse "The input retention-days must be a whole number of days, not '$AI_EVAL_RETENTION_DAYS'"
for selector in $AI_EVAL_SELECTORS; do
  if [[ $selector == -* ]]; then
    refuse "The input selectors takes paths, not options. Leave it empty to run all modules"
  else
    arguments+=("$selector")
  fi
done

# Commands that the evals start should find the project's environment, as if it were activated.
PATH="$(cd "$(dirname "$AI_EVAL_PYTHON")" && pwd):$PATH"
export PYTHONIOENCODING=utf-8:replace

# exec, because the runner signals this very process to cancel. One stream, because the runner keeps no
# order between two, and the log is inert only between two lines on stdout.
exec "$AI_EVAL_PYTHON" -P -m ai_eval "${arguments[@]}" 2>&1
