"""Cases from a file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ai_eval.core.errors import EvalError, Problem
from ai_eval.core.suite import Case, Place
from ai_eval.loading.cases import validated_cases
from ai_eval.loading.document import read_document


def read_dataset(path: Path, shown: str, own_methods: Collection[str]) -> list[Case[Any, Any]]:
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise EvalError(Problem(f"'{path.suffix}' is not a kind of dataset", shown, fix="Use JSON or YAML."))
    document = read_document(path, shown)
    if not isinstance(document.value, list):
        raise EvalError(Problem("a dataset must be a list of cases", shown, 1))
    return validated_cases(document.value, lambda at: Place(str(path), document.line_of(at)), own_methods)
