"""Methods that run a program, called a checker, to grade the output or the workdir."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ai_eval.core.errors import CallError
from ai_eval.core.settings import Share
from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.files import case_values, require_files
from ai_eval.evaluators.method import failure, join_first, method, pass_or_fail, refusal
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.template import placeholders
from ai_eval.util.values import to_json
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.program import Arguments, Env, Programs

if TYPE_CHECKING:
    from ai_eval.workdirs.process import ProcessResult

MAX_COMMENT = 2000


class _LastLine(msgspec.Struct, forbid_unknown_fields=True):
    """The JSON that a checker may print as its last line, to give a finer grade or a comment."""

    grade: Share | bool | msgspec.UnsetType = msgspec.UNSET
    comment: str | None = None


def _check(programs: Programs, command: Any, env: Any = None) -> None:
    programs.prepare(command, env)


def _check_on_files(programs: Programs, command: Any, env: Any = None) -> None:
    require_files(programs)
    programs.prepare(command, env)


def _check_case(case: Case[Any, Any], command: Any, **_: Any) -> None:
    if case.expected is None and "expected" in placeholders(command):
        raise refusal("the command names {expected}, and the case has none", "Give the case an `expected`.")


def _scripts(programs: Programs, command: Any, env: Any = None) -> list[str]:
    """Returns what identifies the checker's own scripts, so that an edit to one changes its digest."""
    return programs.program(command, env).scripts()


def _run(
    context: EvaluatorContext, folder: Path, programs: Programs, command: Any, env: Any
) -> "ProcessResult":
    """Runs the checker in `folder`. Raises `CallError` unless it ends with status 0 or 1."""
    case = context.case
    changes = current_workdir().changes
    description = {
        "id": context.trial.id,
        "input": case.input,
        "expected": case.expected,
        "metadata": case.metadata or {},
        "params": context.params,
        "output": context.output,
        "changed_files": changes.files,
        "diff": changes.diff,
        "steps": [msgspec.structs.asdict(step) for step in context.trial.steps],
    }
    file = folder.parent / "trial.json"
    file.write_text(json.dumps(to_json(description)))
    ended = programs.program(command, env).run(
        folder, case_values(context), context.text, EVAL_TRIAL_FILE=file
    )
    if ended.status not in (0, 1) or ended.overflowed:
        raise CallError(
            f"the checker {ended.how}; 0 passes and 1 fails\n{_output_tail(ended, programs, 1000)}".strip()
        )
    return ended


def _output_tail(ended: "ProcessResult", programs: Programs, room: int = MAX_COMMENT) -> str:
    """Returns the end of what the checker printed, with secrets masked."""
    text = programs.mask(f"{ended.stdout.strip()}\n{ended.stderr.strip()}".strip())
    return text if len(text) <= room else "…" + text[-room:]


@method(check=_check, check_case=_check_case, also_defined_by=_scripts, may_write=True)
def command(context: EvaluatorContext, command: Arguments, *, env: Env = None, programs: Programs) -> Score:
    """A program checks the finished workdir, or the output on its standard input: 0 passes and 1 fails."""
    ended = _run(context, current_workdir().folder, programs, command, env)
    passed = ended.status == 0
    stated, ended = _take_last_line(ended)
    grade = passed if stated.grade is msgspec.UNSET else stated.grade
    if grade == (0 if passed else 1):
        raise CallError(f"the checker {ended.how} and gave a grade of {grade:g}, which disagree")
    if stated.comment:
        ended = replace(ended, stdout=stated.comment, stderr="")
    return Score("", grade, _output_tail(ended, programs) or f"it {ended.how}", passed=passed)


def _take_last_line(ended: "ProcessResult") -> tuple[_LastLine, "ProcessResult"]:
    """Returns what the checker stated in a last line of JSON, and its output without that line."""
    earlier, _, last = ended.stdout.removeprefix("\ufeff").strip().rpartition("\n")
    if last.lstrip().startswith("{"):
        try:
            return msgspec.json.decode(last, type=_LastLine), replace(ended, stdout=earlier)
        except msgspec.MsgspecError as error:
            shape = '{"grade": 0.5, "comment": "..."}'
            raise CallError(f"the checker's last line is not like {shape} ({error})") from None
    if re.search(r'"grade"\s*:', ended.stdout + ended.stderr):
        raise CallError("the checker printed a grade, but not as one last line of JSON on standard output")
    return _LastLine(), ended


@method(check=_check_on_files, check_case=_check_case, also_defined_by=_scripts, reads_output=False)
def changes_nothing(
    context: EvaluatorContext, command: Arguments, *, env: Env = None, programs: Programs
) -> Score:
    """A program, such as a formatter or a generator, leaves the finished workdir as it is."""
    from ai_eval.workdirs.changes import Changes

    workdir = current_workdir()
    folder = workdir.copy()  # so that what the program changes can't mend the work for other checkers
    ended = _run(context, folder, programs, command, env)
    changes = Changes(workdir.changes.after, workdir.read(folder))
    if changes.files:
        diff = changes.masked_diff(programs.mask)[:MAX_COMMENT]
        return failure(f"running it changed {join_first(changes.files)}:\n{diff}")
    return pass_or_fail(
        not ended.status, f"it {ended.how}\n{_output_tail(ended, programs)}", "running it changed nothing"
    )
