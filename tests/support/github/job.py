"""Runs the Action's steps as a runner would, and a small project for them to evaluate."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from support.forking import warm_python
from support.github.documents import unzipped, zipped
from support.github.tools import ROOT
from support.github.world import Trigger, World

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
CASE_COUNT = 12
MODULE = "evals/doubling.eval.yaml"


def program(*wrong: int, reply: str = "no idea") -> dict[str, str]:
    """A program that answers all questions but the `wrong` ones."""
    return {
        "doubler.py": f"def answer(question):\n    number = int(question.split()[1])\n"
        f"    return {reply!r} if number in {wrong!r} else f'It is {{2 * number}}.'\n"
    }


def project(folder: str = "") -> dict[str, str]:
    """Case N is on line N + 5 of its module. Up to four cases can break without missing the threshold."""
    cases = "".join(
        f"  - {{id: n{number}, input: Double {number}, expected: It is {2 * number}.}}\n"
        for number in range(CASE_COUNT)
    )
    module = f"name: doubling\ntask: doubler:answer\nthreshold: 0.6\ncases:\n{cases}"
    files = {MODULE: module, "requirements.txt": "", **program()}
    return {f"{folder}{name}": text for name, text in files.items()}


@dataclass
class Job:
    exit_code: int
    log: str
    outputs: dict[str, str]
    summary: str

    @property
    def result(self) -> tuple[int, str]:
        return self.exit_code, self.outputs["verdict"]

    @property
    def report(self) -> str:
        """The summary, without the commands to download the run that end it."""
        return self.summary.partition("To read this run on your own machine:")[0].strip()

    @property
    def document(self) -> dict[str, Any]:
        return json.loads(Path(self.outputs["run-file"]).read_bytes())

    @property
    def commands(self) -> list[str]:
        """The lines of the log that a runner would obey."""
        obeyed, resume = [], None
        for line in self.log.splitlines():
            if resume:
                resume = None if line.strip() == resume else resume
            elif line.startswith("::stop-commands::"):
                resume = f"::{line.removeprefix('::stop-commands::')}::"
            elif line.lstrip().startswith("::") or "##[" in line:
                obeyed.append(line)
        return obeyed


def read_outputs(path: str) -> dict[str, str]:
    found = re.findall(r"(?ms)^([\w-]+)(?:<<(\w+)\n(.*?)\n\2|=([^\n]*))$", Path(path).read_text())
    return {name: long or short for name, _, long, short in found}


class Steps:
    """The Action's main step, started at once, and then the rest, each with its `env` of `action.yml`.

    `preload` and `fresh` are as in `Project`. Only a fresh step can be sent a signal.
    """

    def __init__(
        self,
        world: World,
        trigger: Trigger,
        env: dict[str, str] | None = None,
        *,
        preload: tuple[str, ...] = (),
        fresh: bool = False,
        **inputs: str,
    ) -> None:
        given = {name.replace("_", "-"): value for name, value in inputs.items()}
        assert given.keys() <= ACTION["inputs"].keys()
        defaults = {name: each["default"] for name, each in ACTION["inputs"].items()} | {
            "token": trigger.token
        }
        self.values = {f"inputs.{name}": value for name, value in (defaults | given).items()}
        python = sys.executable if fresh else warm_python(*preload)
        self.values["steps.install.outputs.python"] = python
        self.world, self.trigger = world, trigger
        self.environment = world.start_job(trigger) | {"GITHUB_ACTION_PATH": str(ROOT)} | (env or {})
        self.process = self._start("run")

    def _start(self, step_id: str) -> subprocess.Popen[str]:
        [step] = [each for each in ACTION["runs"]["steps"] if each["id"] == step_id]
        variables = {name: self._evaluate(expression) for name, expression in step["env"].items()}
        return subprocess.Popen(
            ["bash", "-c", step["run"]],
            cwd=self.environment["GITHUB_WORKSPACE"],
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def _evaluate(self, expression: str) -> str:
        return self.values.get(expression.strip("${} "), "")

    def finish(self) -> Job:
        log = self.process.communicate()[0]
        assert "Traceback" not in log or "doubler.py" in log, log
        outputs = read_outputs(self.environment["GITHUB_OUTPUT"])
        self.values |= {f"steps.run.outputs.{name}": value for name, value in outputs.items()}
        if name := outputs.get("artifact-name"):
            self.values["steps.upload.outcome"] = "failure" if self.world.api.storage_is_full else "success"
            if not self.world.api.storage_is_full:
                files = {path.name: path.read_bytes() for path in Path(outputs["artifact-path"]).iterdir()}
                self.world.api.add_artifact(self.trigger.run_id, name, zipped(files))
        last = self._start("conclude")
        log += last.communicate()[0]
        print(log)
        summary = Path(self.environment["GITHUB_STEP_SUMMARY"]).read_text(encoding="utf-8")
        outputs = read_outputs(self.environment["GITHUB_OUTPUT"])
        return Job(self.process.returncode or last.returncode, log, outputs, summary)


def run_job(world: World, trigger: Trigger, env: dict[str, str] | None = None, **inputs: Any) -> Job:
    return Steps(world, trigger, env, **inputs).finish()


def run_pull(world, files=None, **inputs):
    """The job of a new pull request, and the comment that it left."""
    number = world.open_pull(files)
    job = run_job(world, world.on_pull(number), **inputs)
    return job, "".join(world.comments(number))


def last_upload(world):
    return b"".join(unzipped(world.api.archives[world.api.artifacts[-1]["id"]]).values()).decode()


def run_shards(world, trigger, count, **inputs):
    for number in range(1, count + 1):
        assert run_job(world, trigger, shard=f"{number}/{count}", **inputs).result == (0, "")
    return run_job(world, trigger, shard="join", **inputs)
