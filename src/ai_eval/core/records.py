"""Result records."""

from ai_eval.core.run import Run


def seal(run: Run) -> None:
    """Give each suite of an assessed run its record."""
