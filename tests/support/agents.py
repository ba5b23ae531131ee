"""Small suites whose subjects and checkers are lines of shell."""

import json
import subprocess
from pathlib import Path

import pytest

from ai_eval import Case, EvalError, Suite, command, run
from ai_eval.evaluators import command as checker


def sh(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


def folder(files, name="site"):
    for path, text in files.items():
        file = Path(name, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name).absolute()


def agent(script, *evaluators, cases=None, env=None, **options):
    return Suite(
        "s",
        cases or [Case("go", id="a")],
        task=command(sh(script), env=env),
        evaluators=evaluators or [checker(["true"])],
        **options,
    )


def only_trial(result):
    (trial,) = (result if hasattr(result, "suites") else run(result)).suites[0].trials
    return trial


def grades(trial):
    return {each.key: "error" if each.error else each.grade for each in trial.scores}


def refusal(suite, **options):
    with pytest.raises(EvalError) as raised:
        run(suite, **options)
    return str(raised.value)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def judgement(score):
    return json.dumps({"reasoning": "because", "score": score})
