"""Executables as evaluators."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.settings import Share
from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.files import case_values, require_files
from ai_eval.evaluators.method import failure, listed, method, refuse, verdict
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.template import placeholders
from ai_eval.util.values import to_json
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.program import Programs

if TYPE_CHECKING:
    from ai_eval.workdirs.process import Ended

MAX_COMMENT = 2000
_NAME = {"type": "string", "pattern": r"^[A-Za-z_]\w*$", "examples": ["API_KEY"]}
_WORD = {"type": ["string", "number"]}
_ARGUMENTS = {"type": "array", "minItems": 1, "items": _WORD}
_ENV = {"type": ["array", "object"], "items": _NAME, "propertyNames": _NAME, "additionalProperties": _WORD}
Arguments = Annotated[Any, Meta(description="A program and its arguments.", extra_json_schema=_ARGUMENTS)]
Env = Annotated[
    Any, Meta(description="The variables that it may see, or their values.", extra_json_schema=_ENV)
]


class _LastLine(msgspec.Struct, forbid_unknown_fields=True):
    grade: Share | bool | msgspec.UnsetType = msgspec.UNSET
    comment: str | None = None


def _check(programs: Programs, command: Any, env: Any = None) -> None:
    programs.prepare(command, env)


def _check_on_files(programs: Programs, command: Any, env: Any = None) -> None:
    require_files(programs)
    programs.prepare(command, env)


def _check_case(case: Case[Any, Any], command: Any, **_: Any) -> None:
    if case.expected is None and "expected" in placeholders(command):
        raise refuse("the command names {expected}, and the case has none", "Give the case an `expected`.")


def _scripts(programs: Programs, command: Any, env: Any = None) -> list[str]:
    return programs.program(command, env).scripts()


def _run(graded: EvaluatorContext, folder: Path, programs: Programs, command: Any, env: Any) -> "Ended":
    case, changes = graded.case, current_workdir().changes
    about = {
        "id": graded.trial.id,
        "input": case.input,
        "expected": case.expected,
        "metadata": case.metadata or {},
        "params": graded.params,
        "output": graded.output,
        "changed_files": changes.files,
        "diff": changes.diff,
        "steps": [msgspec.structs.asdict(step) for step in graded.trial.steps],
    }
    file = folder.parent / "trial.json"
    file.write_text(json.dumps(to_json(about)))
    ended = programs.program(command, env).run(folder, case_values(graded), graded.text, EVAL_TRIAL_FILE=file)
    if ended.status not in (0, 1) or ended.overflowed:
        raise CallError(
            f"the checker {ended.how}; 0 passes and 1 fails\n{_said(ended, programs, 1000)}".strip()
        )
    return ended


def _said(ended: "Ended", programs: Programs, room: int = MAX_COMMENT) -> str:
    text = programs.mask(f"{ended.stdout.strip()}\n{ended.stderr.strip()}".strip())
    return text if len(text) <= room else "…" + text[-room:]


@method(check=_check, check_case=_check_case, also_defined_by=_scripts, may_write=True)
def command(graded: EvaluatorContext, command: Arguments, *, env: Env = None, programs: Programs) -> Score:
    """A program checks the finished workdir, or the output on its standard input: 0 passes and 1 fails."""
    ended = _run(graded, current_workdir().folder, programs, command, env)
    passed = ended.status == 0
    before, _, last = ended.stdout.removeprefix("\ufeff").strip().rpartition("\n")
    told = _LastLine()
    if last.lstrip().startswith("{"):
        try:
            told, ended = msgspec.json.decode(last, type=_LastLine), replace(ended, stdout=before)
        except msgspec.MsgspecError as error:
            shape = '{"grade": 0.5, "comment": "..."}'
            raise CallError(f"the checker's last line is not like {shape} ({error})") from None
    elif re.search(r'"grade"\s*:', ended.stdout + ended.stderr):
        raise CallError("the checker printed a grade, but not as one last line of JSON on standard output")
    grade = passed if told.grade is msgspec.UNSET else told.grade
    if grade == (not passed):
        raise CallError(f"the checker {ended.how} and gave a grade of {grade:g}, which disagree")
    comment = _said(replace(ended, stdout=told.comment, stderr="") if told.comment else ended, programs)
    return Score("", grade, comment or f"it {ended.how}", passed=passed)


@method(check=_check_on_files, check_case=_check_case, also_defined_by=_scripts, reads_output=False)
def changes_nothing(
    graded: EvaluatorContext, command: Arguments, *, env: Env = None, programs: Programs
) -> Score:
    """A program, such as a formatter or a generator, leaves the finished workdir as it is."""
    from ai_eval.workdirs.changes import Changes

    bench = current_workdir()
    folder = bench.copy()  # its own, since what it changes must not mend the work for other checkers
    ended = _run(graded, folder, programs, command, env)
    changes = Changes(bench.changes.after, bench.read(folder))
    if changes.files:
        diff = changes.masked_diff(programs.mask)[:MAX_COMMENT]
        return failure(f"running it changed {listed(changes.files)}:\n{diff}")
    return verdict(
        not ended.status, f"it {ended.how}\n{_said(ended, programs)}", "running it changed nothing"
    )
