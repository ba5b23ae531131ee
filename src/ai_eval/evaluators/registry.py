"""Every built-in method, by its name in data modules."""

from ai_eval.evaluators import (
    checkers,
    embedding,
    files,
    judge,
    limits,
    numeric,
    schemas,
    snapshots,
    structured,
    text,
    trajectory,
)
from ai_eval.evaluators.method import Method

METHODS = {
    each.name: each
    for family in (
        text,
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
    )
    for each in vars(family).values()
    if isinstance(each, Method)
}
