"""Methods that check what the subject did to the files of its workdir."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.suite import Case, Score
from ai_eval.evaluators import text
from ai_eval.evaluators.method import NonEmpty, failure, join_first, method, pass_or_fail, refusal
from ai_eval.trial.plan import EvaluatorContext, fields_of
from ai_eval.util.errors import choose_from
from ai_eval.util.template import fill, placeholders
from ai_eval.util.values import pluralize, quote_briefly
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.program import Programs


def require_files(programs: Programs, **_: Any) -> None:
    """Refuses an evaluator that looks at files if the subject can't change any."""
    if not programs.changes_files:
        fix = "Use a `command`, or a task that names `workdir`."
        raise refusal("this evaluator looks at files, and the subject can't change any", fix)


def case_values(context: EvaluatorContext) -> dict[str, Any]:
    """Returns the values that placeholders in a path or a command can name."""
    case = context.case
    expected = {} if case.expected is None else {"expected": case.expected}
    return {**context.params, "input": case.input, **expected, **fields_of(case)}


def _check_paths(case: Case[Any, Any], programs: Programs, path: str = "", paths: Any = (), **_: Any) -> None:
    """Refuses a placeholder that nothing fills. Its path names no file, which a negated check would pass."""
    known = [*programs.params, *(case.params or ()), "input", *fields_of(case)]
    if case.expected is not None:
        known.append("expected")
    if unknown := placeholders([path, paths]).difference(known):
        name = min(unknown)
        raise refusal(f"nothing fills {{{name}}} in a path", choose_from(name, known))


@method(check=require_files, check_case=_check_paths, check_value=text.check_needle, reads_output=False)
def file_contains(
    context: EvaluatorContext,
    path: Annotated[NonEmpty, Meta(description="From the top of the workdir.")],
    *,
    value: text.Needle | None = None,
    ignore_case: bool = False,
    programs: Programs,
) -> Score:
    """A file of the finished workdir contains the value."""
    path = fill(path, case_values(context)).removeprefix("./")
    entry = current_workdir().changes.after.get(path)
    if entry is None or entry.kind in ("folder", "link"):
        return failure(f"there is no file {quote_briefly(path)}")
    content = entry.data.decode(errors="replace").replace("\r\n", "\n")
    score: Score = text.contains.grade(replace(context, output=content), value, ignore_case=ignore_case)
    return replace(score, comment=f"{path} {score.comment}")


@method(check=require_files, check_case=_check_paths, reads_output=False)
def only_changed(
    context: EvaluatorContext,
    paths: Annotated[list[NonEmpty], Meta(description="Files, folders, or patterns such as docs/*.md.")],
    *,
    programs: Programs,
) -> Score:
    """No other file was added, changed or removed."""
    allowed = [pattern.removeprefix("./").rstrip("/") for pattern in fill(paths, case_values(context))]

    def is_allowed(path: str) -> bool:
        return any(
            path == pattern or fnmatchcase(path, pattern) or path.startswith(f"{pattern}/")
            for pattern in allowed
        )

    changed = current_workdir().changes.files
    others = [path for path in changed if not is_allowed(path)]
    return pass_or_fail(
        not others, f"it also changed {join_first(others)}", f"it changed {join_first(changed) or 'nothing'}"
    )


@method(check=require_files, reads_output=False)
def max_lines_changed(
    context: EvaluatorContext, lines: Annotated[int, Meta(ge=0)], *, programs: Programs
) -> Score:
    """At most this many lines were added and removed. An edited line counts as one of each."""
    changed = current_workdir().changes.lines
    amount = f"{pluralize(changed, 'line')} added or removed"
    return pass_or_fail(
        changed <= lines, f"{amount}, over the limit of {lines:,}", f"{amount}, within {lines:,}"
    )
