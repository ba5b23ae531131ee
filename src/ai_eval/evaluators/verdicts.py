"""Finds a judge's final verdict in its reply, among its thinking, its drafts and what it quotes."""

import json
import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from ai_eval.core.errors import TransientError
from ai_eval.replies.thinking import split_thinking
from ai_eval.util.values import quote_briefly

_MAX_OBJECTS = 200
_OBJECT_START = re.compile(r'\{\s*"')
# Other models' tags for thinking. One that is never closed counts only at the start of the reply.
_THOUGHT = re.compile(
    r"\A\s*[<\[](think|thinking|thought|scratchpad)[>\]].*?(?:[<\[]/\1[>\]]|\Z)"
    r"|<(think|thinking)>(?:(?!<\2>).)*?</\2>",
    re.IGNORECASE | re.DOTALL,
)
_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
_SCORE_IN_WORDS = re.compile(
    r"(?:score|verdict|grade)\W{0,6}(?:(?:is|should be|of)\W{1,4})?(true|false|\d{1,9}(?:\.\d{1,9})?)", re.I
)
_SAYS_FINAL = re.compile(r"\bfinal\b[^.\n]{0,30}\W*$", re.IGNORECASE)
_OFFERS_ANOTHER = re.compile(r"\b(?:or|maybe|perhaps|alternatively|if|example|e\.g)\b[^.\n]*\W*$", re.I)


class UnreadableVerdictError(TransientError):
    """The judge's reply has no verdict, or two. The judge is asked again."""


class JudgeVerdict(Struct, frozen=True):
    """A judge's score, which is not checked yet, and its reasoning."""

    score: Any
    reasoning: Any


class _Candidate(Struct, frozen=True):
    """A JSON object with a score, and where it stands in the reply."""

    verdict: JudgeVerdict
    start: int
    end: int


def read_verdict(reply: str, material: str) -> JudgeVerdict:
    """Returns the verdict that the judge ends on. `material` is all that it was shown, and so may quote."""
    squeezed_material = _squeezed(material)
    answer = reply if _as_only_verdict(reply) else _THOUGHT.sub("", split_thinking(reply)[1])
    # A bare score may read like one in the material by chance. With the same reasoning, it is a copy.
    if (verdict := _as_only_verdict(answer)) and not verdict.reasoning:
        return verdict
    candidates = _candidates_in(answer)
    own = [each for each in candidates if _squeezed(answer[each.start : each.end]) not in squeezed_material]
    if not own:
        what = "only quotes a score from what it graded" if candidates else "is not JSON with a score"
        raise UnreadableVerdictError(f"the judge's reply {what}: {quote_briefly(reply, 10_000)}")
    if not _is_final(own, candidates, answer):
        raise _two_verdicts(reply)
    return own[-1].verdict


def _two_verdicts(reply: str) -> UnreadableVerdictError:
    return UnreadableVerdictError(
        f"the judge's reply has two verdicts, and no way to choose: {quote_briefly(reply, 10_000)}"
    )


def _as_only_verdict(text: str) -> JudgeVerdict | None:
    """Returns the verdict if the text is nothing else, with or without a fence."""
    inside = text.strip().removeprefix("```json").strip("`").strip()
    candidate, end = _object_at(inside, 0)
    return candidate.verdict if candidate and end == len(inside) else None


def _object_at(text: str, start: int) -> tuple[_Candidate | None, int]:
    """Returns the candidate at this place, if there is one, and the place from which to read on."""
    pairs: list[tuple[str, Any]] = []

    def as_dict(items: list[tuple[str, Any]]) -> dict[str, Any]:
        pairs[:] = items  # The outermost object is the last to be built.
        return dict(items)

    with suppress(ValueError, RecursionError):
        # Not strict, as models put raw line breaks in their strings.
        value, end = json.JSONDecoder(strict=False, object_pairs_hook=as_dict).raw_decode(text, start)
        if not isinstance(value, dict) or "score" not in value:
            return None, end
        scores = [item for key, item in pairs if key == "score"]
        if any(score != scores[0] for score in scores[1:]):
            raise _two_verdicts(text)
        return _Candidate(JudgeVerdict(value["score"], value.get("reasoning")), start, end), end
    return None, start + 1


def _candidates_in(text: str) -> list[_Candidate]:
    candidates: list[_Candidate] = []
    position = 0
    for _ in range(_MAX_OBJECTS):
        if not (opening := _OBJECT_START.search(text, position)):
            return candidates
        candidate, position = _object_at(text, opening.start())
        if candidate:
            candidates.append(candidate)
    raise UnreadableVerdictError(f"the judge's reply has more than {_MAX_OBJECTS} JSON objects")


def _squeezed(text: str) -> str:
    """Returns the text without what a quotation may change: spaces, escapes, case and kinds of quotes."""
    return re.sub(r"""\\[nrt]|[\s\\"']""", "", text).lower()


def _is_final(own: list[_Candidate], candidates: list[_Candidate], answer: str) -> bool:
    """Returns whether the last of the judge's own candidates is surely its verdict."""
    last = own[-1]
    score = last.verdict.score
    has_reasoning = bool(last.verdict.reasoning)
    after = ""
    position = last.end
    for quoted in candidates[candidates.index(last) + 1 :]:
        # The judge's real verdict may happen to read like one in the output, and `last` be a draft.
        could_be_own = bool(quoted.verdict.reasoning) or not has_reasoning
        before = answer[position : quoted.start]
        if quoted.verdict.score != score and (could_be_own or _SAYS_FINAL.search(before[-80:])):
            return False
        after += before
        position = quoted.end
    after += answer[position:]
    if '"reasoning"' in after or any(_number(said) != score for said in _SCORE_IN_WORDS.findall(after)):
        return False  # It went on to another verdict, in words or in broken JSON.
    rivals = [each for each in own if each.verdict.score != score]
    if not rivals:
        return True
    between = _FENCE.sub("", answer[rivals[-1].end : last.start])[-200:]
    if _SAYS_FINAL.search(between):
        return True
    is_an_aside = _OFFERS_ANOTHER.search(between) or (rivals[-1].verdict.reasoning and not has_reasoning)
    return _has_words(between) and not _has_words(_FENCE.sub("", after)) and not is_an_aside


def _has_words(text: str) -> bool:
    return any(character.isalpha() for character in text)


def _number(said: str) -> float:
    return {"true": 1.0, "false": 0.0}[said.lower()] if said.isalpha() else float(said)
