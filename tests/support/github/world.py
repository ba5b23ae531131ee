"""A repository with a history: pushes, pull requests, labels, and the workflow runs that they start."""

import copy
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.github.stand_in import FORK, READ_TOKEN, REPOSITORY, WRITE_TOKEN, Json, StandIn
from support.github.tools import SCRIPTS

WORKFLOW = ".github/workflows/ai-eval.yml"
BASE_ENVIRONMENT = {
    "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
    "LANG": "C.UTF-8",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


def git(folder: Path, *arguments: str) -> str:
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    done = subprocess.run(command, cwd=folder, env=BASE_ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


@dataclass
class Trigger:
    """A workflow run, as its jobs see it."""

    run_id: int
    event: str
    payload: Json
    commit: str
    ref: str
    token: str = WRITE_TOKEN


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.origin = folder / "origin"
        self.origin.mkdir()
        git(self.origin, "init", "--quiet", "--initial-branch=main")
        git(self.origin, "config", "uploadpack.allowAnySHA1InWant", "true")
        git(self.origin, "commit", "--quiet", "--allow-empty", "--message=Start")
        self.api = StandIn(self.origin)
        self._local_branches: dict[int, str] = {}

    def make_empty(self) -> None:
        """Leaves a repository as GitHub creates one, with no commit and ready for a first push."""
        git(self.origin, "checkout", "--quiet", "--detach")
        git(self.origin, "branch", "--quiet", "--delete", "main")

    def tip(self, branch: str = "main") -> str:
        return git(self.origin, "rev-parse", f"refs/heads/{branch}")

    def commit(self, files: dict[str, str] | None = None, branch: str = "main", start: str = "main") -> str:
        exists = git(self.origin, "branch", "--list", branch)
        git(self.origin, "checkout", "--quiet", *([branch] if exists else ["-b", branch, start]))
        write_files(self.origin, files or {})
        git(self.origin, "add", "--all")
        git(self.origin, "commit", "--quiet", "--allow-empty", f"--message=Change {next(self.api.ids)}")
        return self.tip(branch)

    def on_branch(self, event: str = "push", branch: str = "main", **run: object) -> Trigger:
        commit = self.tip(branch)
        return self._start(
            event, {}, commit, f"refs/heads/{branch}", head_sha=commit, head_branch=branch, **run
        )

    def add_commits(self, count: int) -> list[str]:
        """Adds empty commits to main, thousands in a moment. Gives them oldest first."""
        commit = "commit refs/heads/main\ncommitter test <test@example.invalid> 1800000000 +0000\ndata 0\n"
        stream = f"{commit}from {self.tip()}\n" + commit * (count - 1)
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, cwd=self.origin, env=BASE_ENVIRONMENT, input=stream, text=True, check=True)
        return git(self.origin, "rev-list", "--reverse", f"--max-count={count}", "main").split()

    def on_push_of(self, commit: str, **run: object) -> Trigger:
        return self._start("push", {}, commit, "refs/heads/main", head_sha=commit, head_branch="main", **run)

    def open_pull(
        self, files: dict[str, str] | None = None, *, base: str = "main", branch: str = "", fork: bool = False
    ) -> int:
        branch = branch or f"change-{len(self.api.pulls) + 1}"
        self.commit(files, f"fork/{branch}" if fork else branch, start=base)
        return self.open_pull_from(branch, base=base, fork=fork)

    def open_pull_from(self, branch: str, *, base: str = "main", fork: bool = False) -> int:
        """Opens a pull request for a branch that is there already."""
        number = len(self.api.pulls) + 1
        repository = FORK if fork else REPOSITORY
        self._local_branches[number] = f"fork/{branch}" if fork else branch
        head = self.tip(self._local_branches[number])
        owner = repository["full_name"].split("/")[0]
        self.api.pulls[number] = {
            "number": number,
            "state": "open",
            "created_at": self.api.now(),
            "labels": [],
            "head": {"sha": head, "ref": branch, "label": f"{owner}:{branch}", "repo": repository},
            "base": {"sha": self.tip(base), "ref": base, "repo": REPOSITORY},
        }
        return number

    def on_pull(self, number: int, action: str = "opened", **payload: object) -> Trigger:
        pull = self.api.pulls[number]
        head, ref = pull["head"], f"refs/pull/{number}/merge"
        commit = self._merge_commit(self.tip(pull["base"]["ref"]), head["sha"], ref)
        payload = {"action": action, "number": number, "pull_request": copy.deepcopy(pull), **payload}
        run = {"head_sha": head["sha"], "head_branch": head["ref"], "head_repository": head["repo"]}
        trigger = self._start("pull_request", payload, commit, ref, **run)
        trigger.token = READ_TOKEN if head["repo"] == FORK else WRITE_TOKEN
        return trigger

    def push_to_pull(self, number: int, files: dict[str, str] | None = None) -> Trigger:
        self.commit(files, self._local_branches[number])
        return self.on_push_to_pull(number)

    def on_push_to_pull(self, number: int) -> Trigger:
        self.api.pulls[number]["head"]["sha"] = self.tip(self._local_branches[number])
        return self.on_pull(number, "synchronize")

    def label(self, number: int, name: str = "eval-accept", action: str = "labeled") -> Trigger:
        pull, label = self.api.pulls[number], {"name": name, "color": "ededed"}
        others = [each for each in pull["labels"] if each != label]
        pull["labels"] = [*others, label] if action == "labeled" else others
        event = {"event": action, "label": label, "created_at": self.api.now()}
        self.api.events.setdefault(number, []).append(event)
        return self.on_pull(number, action, label=label)

    def enqueue(self, number: int, behind: Trigger | None = None) -> Trigger:
        base = behind.commit if behind else self.tip()
        branch = f"gh-readonly-queue/main/pr-{number}-{base}"
        ref = f"refs/heads/{branch}"
        commit = self._merge_commit(base, self.api.pulls[number]["head"]["sha"], ref)
        group = {"head_sha": commit, "head_ref": ref, "base_sha": base, "base_ref": "refs/heads/main"}
        return self._start(
            "merge_group", {"merge_group": group}, commit, ref, head_sha=commit, head_branch=branch
        )

    def merge(self, number: int) -> Trigger:
        pull = self.api.pulls[number]
        pull["state"], base = "closed", pull["base"]["ref"]
        self._merge_commit(self.tip(base), pull["head"]["sha"], f"refs/heads/{base}")
        return self.on_branch("push", base)

    def after(self, trigger: Trigger, conclusion: str = "failure") -> Trigger:
        """The `workflow_run` event that follows a run."""
        finished = {**self.api.runs[trigger.run_id], "conclusion": conclusion, "pull_requests": []}
        payload, commit = {"action": "completed", "workflow_run": finished}, self.tip()
        return self._start(
            "workflow_run", payload, commit, "refs/heads/main", head_sha=commit, head_branch="main"
        )

    def _merge_commit(self, base: str, head: str, ref: str) -> str:
        git(self.origin, "checkout", "--quiet", "--detach", base)
        git(self.origin, "merge", "--quiet", "--no-ff", f"--message=Merge {next(self.api.ids)}", head)
        git(self.origin, "update-ref", ref, "HEAD")
        return git(self.origin, "rev-parse", "HEAD")

    def _start(self, event: str, payload: Json, commit: str, ref: str, **run: object) -> Trigger:
        run_id = next(self.api.ids)
        self.api.runs[run_id] = {
            "id": run_id,
            "event": event,
            "status": "completed",
            "path": WORKFLOW,
            "created_at": self.api.now(),
            "actor": {"login": "contributor", "type": "User"},
            "repository": REPOSITORY,
            "head_repository": REPOSITORY,
            **run,
        }
        payload = {**payload, "repository": {**REPOSITORY, "default_branch": "main"}}
        return Trigger(run_id, event, payload, commit, ref)

    def start_job(self, trigger: Trigger, checkout: str | None = None) -> dict[str, str]:
        """A fresh machine with a shallow checkout. Gives the runner's variables."""
        machine = Path(tempfile.mkdtemp(prefix="job-", dir=self.folder))
        write_files(
            machine, {"event.json": json.dumps(trigger.payload), "temp/output": "", "temp/summary": ""}
        )
        git(machine, "init", "--quiet", "workspace")
        workspace = machine / "workspace"
        git(workspace, "remote", "add", "origin", self.origin.as_uri())
        git(workspace, "fetch", "--quiet", "--depth=1", "origin", f"{checkout or trigger.commit}:refs/job")
        git(workspace, "checkout", "--quiet", "FETCH_HEAD")
        return {
            **BASE_ENVIRONMENT,
            "HOME": str(machine),
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.api.url,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": REPOSITORY["full_name"],
            "GITHUB_EVENT_NAME": trigger.event,
            "GITHUB_EVENT_PATH": str(machine / "event.json"),
            "GITHUB_SHA": trigger.commit,
            "GITHUB_REF": trigger.ref,
            "GITHUB_RUN_ID": str(trigger.run_id),
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY['full_name']}/{WORKFLOW}@{trigger.ref}",
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_OUTPUT": str(machine / "temp/output"),
            "GITHUB_STEP_SUMMARY": str(machine / "temp/summary"),
            "GITHUB_TOKEN": trigger.token,
            "RUNNER_TEMP": str(machine / "temp"),
        }

    def comments(self, number: int) -> list[str]:
        return [comment["body"] for comment in self.api.comments.get(number, [])]
