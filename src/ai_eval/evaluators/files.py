"""Checks of what the subject did to its workdir."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.suite import Case, Score
from ai_eval.evaluators import text
from ai_eval.evaluators.method import NonEmpty, failure, listed, method, refuse, verdict
from ai_eval.trial.plan import EvaluatorContext, fields_of
from ai_eval.util.errors import choose_from
from ai_eval.util.template import fill, placeholders
from ai_eval.util.values import pluralize, quote_briefly
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.program import Programs


def require_files(programs: Programs, **_: Any) -> None:
    if not programs.changes_files:
        fix = "Use a `command`, or a task that names `workdir`."
        raise refuse("this evaluator looks at files, and the subject can't change any", fix)


def case_values(graded: EvaluatorContext) -> dict[str, Any]:
    """What placeholders in a path or a command can name."""
    case = graded.case
    expected = {} if case.expected is None else {"expected": case.expected}
    return {**graded.params, "input": case.input, **expected, **fields_of(case)}


def _check_paths(case: Case[Any, Any], programs: Programs, path: str = "", paths: Any = (), **_: Any) -> None:
    """A path that stays a placeholder names no file, which a negated check would take for a pass."""
    known = [*programs.params, *(case.params or ()), "input", *fields_of(case)]
    known += ["expected"] if case.expected is not None else []
    for name in sorted(placeholders([path, paths]).difference(known)):
        raise refuse(f"nothing fills {{{name}}} in a path", choose_from(name, known))


@method(check=require_files, check_case=_check_paths, check_value=text.check_needle, reads_output=False)
def file_contains(
    graded: EvaluatorContext,
    path: Annotated[NonEmpty, Meta(description="From the top of the workdir.")],
    *,
    value: text.Needle | None = None,
    ignore_case: bool = False,
    programs: Programs,
) -> Score:
    """A file of the finished workdir contains the value."""
    path = fill(path, case_values(graded)).removeprefix("./")
    entry = current_workdir().changes.after.get(path)
    if entry is None or entry.kind in ("folder", "link"):
        return failure(f"there is no file {quote_briefly(path)}")
    content = entry.data.decode(errors="replace").replace("\r\n", "\n")
    score: Score = text.contains.grade(replace(graded, output=content), value, ignore_case=ignore_case)
    return replace(score, comment=f"{path} {score.comment}")


@method(check=require_files, check_case=_check_paths, reads_output=False)
def only_changed(
    graded: EvaluatorContext,
    paths: Annotated[list[NonEmpty], Meta(description="Files, folders, or patterns such as docs/*.md.")],
    *,
    programs: Programs,
) -> Score:
    """No other file was added, changed or removed."""
    allowed = [each.removeprefix("./").rstrip("/") for each in fill(paths, case_values(graded))]

    def is_allowed(path: str) -> bool:
        return any(path == each or fnmatchcase(path, each) or path.startswith(f"{each}/") for each in allowed)

    changed = current_workdir().changes.files
    others = [path for path in changed if not is_allowed(path)]
    return verdict(
        not others, f"it also changed {listed(others)}", f"it changed {listed(changed) or 'nothing'}"
    )


@method(check=require_files, reads_output=False)
def max_lines_changed(
    graded: EvaluatorContext, lines: Annotated[int, Meta(ge=0)], *, programs: Programs
) -> Score:
    """At most this many lines were added and removed. An edited line counts as one of each."""
    changed = current_workdir().changes.lines
    told = f"{pluralize(changed, 'line')} added or removed"
    return verdict(changed <= lines, f"{told}, over the limit of {lines:,}", f"{told}, within {lines:,}")
