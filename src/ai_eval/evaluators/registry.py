"""The table of every built-in method, by the name that data modules call it."""

from ai_eval.evaluators import (
    checkers,
    classes,
    embedding,
    files,
    images,
    judge,
    limits,
    numeric,
    retrieval,
    schemas,
    snapshots,
    structured,
    text,
    trajectory,
)
from ai_eval.evaluators.method import Method

_MODULES = (
    images,
    text,
    classes,
    structured,
    schemas,
    numeric,
    embedding,
    limits,
    judge,
    snapshots,
    checkers,
    files,
    trajectory,
    retrieval,
)

METHODS = {
    member.name: member
    for module in _MODULES
    for member in vars(module).values()
    if isinstance(member, Method)
}
