#!/bin/sh
# What `make demo` runs. It needs no key and no model.
set -eu
cd "$(dirname "$0")/router"
out=.ai-eval

echo '=== On main: record the baseline, five trials a case'
ai-eval --all --repeats 5 --json "$out/main.json"

printf '\n=== On a PR that reads only the first six words of a message\n'
status=0
ROUTER_MAX_WORDS=6 ai-eval --all --baseline "$out/main.json" --markdown "$out/comment.md" || status=$?
printf '\nai-eval exited %s, so the check is red. Its comment is in examples/router/%s\n' "$status" "$out/comment.md"
[ "$status" = 1 ]

printf "\n=== Two prompts side by side, from a real model's recorded answers\n"
cd ../prompts
ai-eval --all --replay
