"""Explains a failed upload, and exits 2 if the job must fail because of it.

upload-artifact does not tell later steps why it failed. GitHub's API can confirm or rule out one cause, a
name that is taken. This needs only the standard library, because the project may pin an older ai-eval.
"""

from __future__ import annotations

import json
import os
import sys
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

NAME_TAKEN = (
    "This workflow run already has an artifact of that name. "
    "If the workflow uses the Action more than once, give each use its own name input."
)
STORAGE = (
    "The usual cause is that the account's artifact storage is full: delete old artifacts or lower the input "
    "retention-days, and allow GitHub some hours to count again. GitHub's own message is in the log above."
)
NAME_UNCHECKED = "It may also be that two uses of the Action have the same name; that could not be checked."


def is_name_taken() -> bool | None:
    """Returns whether the workflow run already has an artifact of our name, or None if GitHub won't say."""
    env = os.environ
    if env.get("GITHUB_RUN_ATTEMPT", "1") != "1":
        return False  # A re-run overwrites.
    name = env["ARTIFACT_NAME"]
    run_url = f"{env['GITHUB_API_URL']}/repos/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
    request = Request(f"{run_url}/artifacts?{urlencode({'name': name})}")
    request.add_header("X-GitHub-Api-Version", "2022-11-28")
    request.add_unredirected_header("Authorization", f"Bearer {env['GITHUB_TOKEN'].strip()}")
    try:
        with urlopen(request, timeout=30) as reply:
            return any(artifact["name"] == name for artifact in json.load(reply)["artifacts"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None


def diagnose() -> tuple[str, bool]:
    """Returns the explanation, and whether the job must fail."""
    taken = is_name_taken()
    if taken:
        # The two uses also share a baseline and a comment, so neither verdict can be relied on.
        return NAME_TAKEN, True
    cause = f"{STORAGE} {NAME_UNCHECKED}" if taken is None else STORAGE
    if "/" in os.environ["AI_EVAL_SHARD"]:
        return f"The job that joins the shards needs it. {cause}", True
    if os.environ["GITHUB_EVENT_NAME"] in ("pull_request", "merge_group"):
        return f"The verdict stands, but there is no run to download. {cause}", False
    return f"It is not kept, as a baseline or otherwise. {cause}", True


def main() -> int:
    explanation, must_fail = diagnose()
    message = f"The run could not be uploaded. {explanation}"
    print(f"::{'error' if must_fail else 'warning'} title=AI eval::{message}")
    with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as summary:
        summary.write(f"\n{'❌' if must_fail else '⚠️'} {message}\n")
    return 2 if must_fail else 0


if __name__ == "__main__":
    sys.exit(main())
