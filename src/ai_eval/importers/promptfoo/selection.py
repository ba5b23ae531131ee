"""Works out which tests run with which prompt and provider, where a config names them for each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ai_eval.importers.promptfoo.prompts import Prompt
from ai_eval.importers.promptfoo.providers import Target
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader


class Selection(NamedTuple):
    """Cases that run with every combination of these providers and prompts."""

    targets: list[Target]
    prompts: list[Prompt]
    cases: list[dict[str, Any]]


def select(
    targets: list[Target],
    prompts: list[Prompt],
    cases: list[tuple[ConfigNode, dict[str, Any]]],
    reader: ConfigReader,
) -> list[Selection]:
    """Returns what is to run. That is one selection, unless a test or a provider narrows it."""
    selections: dict[tuple[tuple[int, ...], tuple[str, ...]], Selection] = {}
    unused = set(range(len(cases)))
    for target in targets:
        prompts_by_cases: dict[tuple[int, ...], list[Prompt]] = {}
        for prompt in prompts:
            positions = tuple(n for n, (test, _) in enumerate(cases) if _runs(test, target, prompt))
            if positions:
                prompts_by_cases.setdefault(positions, []).append(prompt)
        for positions, chosen in prompts_by_cases.items():
            unused.difference_update(positions)
            key = (positions, tuple(prompt.name for prompt in chosen))
            empty = Selection([], chosen, [cases[position][1] for position in positions])
            selections.setdefault(key, empty).targets.append(target)
    for test, case in (cases[position] for position in sorted(unused)):
        reader.leave_out(f"the test {case['id']}", "no prompt and provider that it names is left", test.place)
    return list(selections.values())


def _runs(test: ConfigNode, target: Target, prompt: Prompt) -> bool:
    takes_prompt = _allows(test.get("prompts"), prompt.labels) and _allows(target.prompts, prompt.labels)
    return takes_prompt and (not target.labels or _allows(test.get("providers"), target.labels))


def _allows(references: Any, labels: Sequence[str]) -> bool:
    """Returns whether a list names one of the labels: whole, up to a colon, or with a `*` for its end."""
    if not isinstance(references, list):
        return True
    for reference in map(str, references):
        start = reference.removesuffix("*") if reference.endswith("*") else f"{reference}:"
        if any(label == reference or label.startswith(start) for label in labels):
            return True
    return False
