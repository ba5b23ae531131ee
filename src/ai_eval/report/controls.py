"""Describes how each evaluator did on the controls: outputs that are known to be good or bad."""

from collections import Counter
from collections.abc import Iterator

from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Grade
from ai_eval.report.words import Sentence, percent, say


def _control_grades(suite: SuiteResult, key: str) -> list[Grade]:
    """Returns one evaluator's grades. `passed` is what it said, and `grade` is 1 where that was right."""
    grades = (trial.grade(key) for trial in suite.trials)
    return [grade for grade in grades if grade and grade.grade is not None and not grade.error]


def mistakes(suite: SuiteResult, key: str) -> str:
    """Returns the mistakes that an evaluator made, as in "passed bad work". It is empty if there are none."""
    wrong_answers = {grade.passed for grade in _control_grades(suite, key) if not grade.grade}
    kinds = {True: "passed bad work", False: "failed good work"}
    return " and ".join(words for passed, words in kinds.items() if passed in wrong_answers)


def control_remarks(suite: SuiteResult) -> Iterator[Sentence]:
    """Yields a remark on each evaluator that made mistakes, is unproven, or has labelled controls."""
    for metric in suite.metrics:
        grades = _control_grades(suite, metric.key)
        phrases = []
        if wrong := mistakes(suite, metric.key):
            phrases.append(wrong)
        elif not any(grade.grade and not grade.passed for grade in grades):
            phrases.append("was never seen to fail bad work")
        if agreement := _agreement([grade for grade in grades if grade.labelled]):
            phrases.append(agreement)
        if phrases:
            yield say(f"{{}} in {{}}: {'; '.join(phrases)}.", metric.key, suite.name)


def _agreement(labelled: list[Grade]) -> str:
    """Returns how well an evaluator agrees with the labels. A pass counts as the positive."""
    tally = Counter((bool(grade.passed), bool(grade.grade)) for grade in labelled)
    good_passed = tally[True, True]
    bad_passed = tally[True, False]
    bad_failed = tally[False, True]
    good_failed = tally[False, False]
    if not bad_failed and not bad_passed:  # with good work alone, the figures would only flatter it
        return ""
    return (
        f"agreement {_share(good_passed + bad_failed, len(labelled))}, "
        f"precision {_share(good_passed, good_passed + bad_passed)}, "
        f"recall {_share(good_passed, good_passed + good_failed)}"
    )


def _share(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({part:,} of {whole:,})" if whole else "unknown"
