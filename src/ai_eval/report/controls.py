"""What a run of controls shows of each evaluator."""

from collections import Counter
from collections.abc import Iterator

from ai_eval.core.results import Grade, SuiteResult
from ai_eval.report.words import Sentence, percent, say


def _judged(suite: SuiteResult, key: str) -> list[Grade]:
    grades = (trial.grade(key) for trial in suite.trials)
    return [each for each in grades if each and each.grade is not None and not each.error]


def mistakes(suite: SuiteResult, key: str) -> str:
    """Such as "passed bad work"; empty if it made none."""
    wrong = {grade.passed for grade in _judged(suite, key) if not grade.grade}
    kinds = {True: "passed bad work", False: "failed good work"}
    return " and ".join(words for passed, words in kinds.items() if passed in wrong)


def control_remarks(suite: SuiteResult) -> Iterator[Sentence]:
    """A pass is the positive: precision is how much of what it passed was good."""

    def share(part: int, whole: int) -> str:
        return f"{percent(part / whole)} ({part:,} of {whole:,})" if whole else "unknown"

    for key in (metric.key for metric in suite.metrics):
        grades = _judged(suite, key)
        seen = Counter((bool(each.passed), bool(each.grade)) for each in grades if each.labelled)
        good_passed, bad_passed, good_failed = seen[True, True], seen[True, False], seen[False, False]
        told = []
        if wrong := mistakes(suite, key):
            told.append(wrong)
        elif not any(each.grade and not each.passed for each in grades):
            told.append("was never seen to fail bad work")
        if seen[False, True] or bad_passed:  # with good work alone, the figures would only flatter it
            told.append(
                f"agreement {share(good_passed + seen[False, True], seen.total())}, "
                f"precision {share(good_passed, good_passed + bad_passed)}, "
                f"recall {share(good_passed, good_passed + good_failed)}"
            )
        if told:
            yield say(f"{{}} in {{}}: {'; '.join(told)}.", key, suite.name)
