"""The table of the kinds of subject. Loading, planning and the suite's schema all follow from it."""

from typing import Any

from ai_eval.subjects.chat import ChatKind
from ai_eval.subjects.command import CommandKind
from ai_eval.subjects.function import FunctionKind
from ai_eval.subjects.http import HttpKind
from ai_eval.subjects.kind import SubjectKind
from ai_eval.subjects.runnable import RunnableKind

SUBJECT_KINDS: dict[str, SubjectKind[Any]] = {
    kind.key: kind for kind in (ChatKind(), FunctionKind(), RunnableKind(), HttpKind(), CommandKind())
}
"""The kinds by their key in a data module, in the order in which messages and the schema list them."""


def kind_of(task: object) -> SubjectKind[Any]:
    """Returns the kind of a suite's `task`. What no kind matches is left for `FunctionKind` to refuse."""
    return next((kind for kind in SUBJECT_KINDS.values() if kind.matches(task)), SUBJECT_KINDS["task"])
