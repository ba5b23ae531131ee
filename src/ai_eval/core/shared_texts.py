"""Keeps a long text in memory once, though a reply, an output, a step and a finding may each hold it."""

from typing import Any

from ai_eval.core.findings import Finding
from ai_eval.core.trial import Trial

LONG_TEXT = 1000


class SharedTexts:
    """Replaces each long text by the equal one that it has met before, if there is one."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def share_in(self, part: object) -> None:
        """Changes a trial or a finding in place, and leaves anything else alone."""
        if isinstance(part, Trial):
            for reply in part.replies:
                reply.value = self._shared(reply.value)
            part.output = self._shared(part.output)
            for step in part.steps:
                step.output = self._shared(step.output)
            for turn in part.conversation:
                turn.answer = self._shared(turn.answer)
        elif isinstance(part, Finding):
            part.output_before = self._shared(part.output_before)

    def _shared(self, value: Any) -> Any:
        if type(value) is str and len(value) >= LONG_TEXT:
            return self._known.get(value) or self._learn(value)
        if type(value) is dict:
            for key, item in value.items():
                value[key] = self._shared(item)
        elif type(value) is list:
            for index, item in enumerate(value):
                value[index] = self._shared(item)
        return value

    def _learn(self, text: str) -> str:
        if not text.isascii():
            # Decoding takes too much memory for such a text and gives the rest back, which leaves a hole
            # in the heap beside each one. A copy has the right size from the start.
            text = text[:-1] + text[-1]
        self._known[text] = text
        return text
