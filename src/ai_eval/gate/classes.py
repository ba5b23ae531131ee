"""Works out a classifier's figures from the grades of `classify`. They explain a verdict, and decide none.

Each case counts as 1, split among its trials, so that five trials on the baseline compare with one here.
Rechecks are left out, as from a mean. Errors count as misses, but are left out of comparisons.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from ai_eval.core.classes import EXPECTED_CLASS, Choice, Classification, ClassScores, Confusion
from ai_eval.core.findings import GOT_WORSE, Finding, Metric, is_below
from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Grade
from ai_eval.gate.confusions import ClassNames, ConfusionMatrix
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import Pair
from ai_eval.util.values import text_of

_FALSE_ALARM_RATE = 0.05
"""The chance, shared among all of a metric's confusions, that luck alone makes one look grown."""
_MAX_CONFUSIONS = 10
_OTHER = Choice(no_class="other")
_NO_ANSWER = Choice(no_class="no_answer")
_ERROR = Choice(no_class="error")

_ChoicesByCase = dict[str, list[Choice]]


def with_classifications(
    metrics: list[Metric], evidence: Evidence, pairing: Pairing | None, findings: list[Finding]
) -> list[Metric]:
    """Returns the metrics, with the figures for each class on those that `classify` graded."""
    keys = _classifying_keys(evidence.suite)
    return [
        replace(
            metric,
            classification=_Classifier(metric.key, evidence, pairing, findings).figures()
            if metric.key in keys
            else None,
        )
        for metric in metrics
    ]


def _classifying_keys(suite: SuiteResult) -> set[str]:
    grades = (grade for trial in suite.trials for grade in trial.scores if grade.details)
    return {grade.key for grade in grades if _expected_class(grade)}


def _expected_class(grade: Grade | None) -> str | None:
    name = grade.details.get(EXPECTED_CLASS) if grade and isinstance(grade.details, dict) else None
    return name if isinstance(name, str) else None


class _Classifier:
    """The choices that one metric saw, in this run and on the baseline."""

    def __init__(
        self, key: str, evidence: Evidence, pairing: Pairing | None, findings: list[Finding]
    ) -> None:
        self._key = key
        self._evidence = evidence
        self._pairing = pairing
        self._status = {finding.case: finding.status for finding in findings if finding.metric == key}
        self._names = ClassNames()
        self._choice_of = cache(self._read_label)
        self._expected = self._expected_classes()
        pairs = pairing.pairs.get(key, {}) if pairing else {}
        self._paired = [case_id for case_id in pairs if case_id in self._expected]

    def figures(self) -> Classification | None:
        """Returns the figures, or None if there are not two classes to tell apart."""
        suite = self._evidence.suite
        choices = self._in_rounds()
        matrix = self._matrix(choices)
        if len(matrix.rows) < 2:
            return None
        before, after = self._compared_choices()
        old_matrix = self._matrix(before)
        new_matrix = self._matrix(after)
        abandoned = self._abandoned_classes()
        classes = [
            ClassScores(
                name=each.name,
                cases=round(matrix.times_expected(each)),
                precision=matrix.precision(each),
                recall=matrix.recall(each) or 0.0,
                f1=matrix.f1(each),
                chosen=[(chosen, round(weight, 6)) for chosen, weight in matrix.rows[each].items()],
                f1_change=(old_matrix.f1(each), new_matrix.f1(each)) if each in old_matrix.rows else None,
                abandoned=each in abandoned,
            )
            for each in sorted(matrix.rows, key=lambda each: each.name.casefold())
        ]
        return Classification(
            classes,
            macro_f1=matrix.macro_f1(),
            macro_f1_change=(old_matrix.macro_f1(), new_matrix.macro_f1()) if before else None,
            compared=len(before),
            grown=self._grown_confusions(before, after, old_matrix, new_matrix),
            left_out=len(suite.cases) - len(self._expected),
        )

    def _expected_classes(self) -> dict[str, Choice]:
        """Returns each case's class. The grade of an error or a failed answer does not name it."""
        suite = self._evidence.suite
        named = self._classes_named_in(suite)
        by_digest = self._classes_named_in(self._pairing.before.suite) if self._pairing else {}
        by_digest |= named
        # With `value` or `extract_value`, a case's `expected` is not its class.
        is_as_written = all(
            named[case.expected_digest] == text_of(case.expected).strip()
            for case in suite.cases
            if case.expected_digest in named
        )
        expected = {}
        for case in suite.cases:
            written = text_of(case.expected) if is_as_written else None
            if name := by_digest.get(case.expected_digest, written):
                expected[case.id] = Choice(self._names.add(name))
        return expected

    def _classes_named_in(self, suite: SuiteResult) -> dict[str, str]:
        """Returns the classes that the suite's grades name, by the digest of the case's `expected`."""
        digests = {case.id: case.expected_digest for case in suite.cases}
        return {
            digests[trial.case]: name
            for trial in suite.trials
            if (name := _expected_class(trial.grade(self._key)))
        }

    def _read_label(self, label: str | None) -> Choice:
        if not label:
            return _NO_ANSWER
        name = self._names.find(label)
        return _OTHER if name is None else Choice(name)

    def _choices(self, grades: Iterable[Grade | None], with_errors: bool = False) -> list[Choice]:
        return [
            _ERROR if grade.error else self._choice_of(grade.label)
            for grade in grades
            if grade and grade.grade is not None and (with_errors or not grade.error)
        ]

    def _in_rounds(self) -> _ChoicesByCase:
        """Returns the choices behind the metric's mean."""
        suite = self._evidence.suite
        choices = {}
        for case_id in self._expected:
            trials = self._evidence.trials_by_case.get(case_id, [])
            grades = (trial.grade(self._key) for trial in trials if trial.attempt <= suite.rounds_of(case_id))
            choices[case_id] = self._choices(grades, with_errors=True)
        return choices

    def _fresh_choices(self, evidence: Evidence, case_id: str, with_rechecks: bool = False) -> list[Choice]:
        return self._choices(trial.grade(self._key) for trial in evidence.trials_of(case_id, with_rechecks))

    def _compared_choices(self) -> tuple[_ChoicesByCase, _ChoicesByCase]:
        """Returns the paired cases' choices before and after. There are none with a private baseline."""
        if not self._pairing or self._key not in _classifying_keys(self._pairing.before.suite):
            return {}, {}
        before = {case_id: self._fresh_choices(self._pairing.before, case_id) for case_id in self._paired}
        after = {case_id: self._fresh_choices(self._evidence, case_id) for case_id in self._paired}
        return before, after

    def _matrix(self, choices_by_case: _ChoicesByCase) -> ConfusionMatrix[Choice]:
        matrix: ConfusionMatrix[Choice] = ConfusionMatrix()
        for case_id, choices in choices_by_case.items():
            for chosen, count in Counter(choices).items():
                matrix.add(self._expected[case_id], chosen, count / len(choices))
        return matrix

    def _paired_by_class(self) -> dict[Choice, list[str]]:
        by_class = defaultdict(list)
        for case_id in self._paired:
            by_class[self._expected[case_id]].append(case_id)
        return by_class

    def _abandoned_classes(self) -> set[Choice]:
        """Returns the classes that no trial chose, though the baseline found them by more than luck."""
        if not self._pairing:
            return set()
        chosen = set(self._choices(trial.grade(self._key) for trial in self._evidence.suite.trials))
        abandoned = set()
        for name, case_ids in self._paired_by_class().items():
            if name in chosen:
                continue
            pairs = [self._pairing.pairs[self._key][case_id] for case_id in case_ids]
            has_lost_case = any(self._status.get(case_id) in GOT_WORSE for case_id in case_ids)
            if has_lost_case or permutation_p(pairs, _FALSE_ALARM_RATE) <= _FALSE_ALARM_RATE:
                abandoned.add(name)
        return abandoned

    def _grown_confusions(
        self,
        before: _ChoicesByCase,
        after: _ChoicesByCase,
        old_matrix: ConfusionMatrix[Choice],
        new_matrix: ConfusionMatrix[Choice],
    ) -> list[Confusion]:
        """Returns the confusions that grew most, those beyond noise first."""
        seen = dict.fromkeys(
            (expected, chosen)
            for matrix in (new_matrix, old_matrix)
            for expected, row in matrix.rows.items()
            for chosen in row
            if chosen != expected
        )
        cases_by_class = self._paired_by_class()
        confirmed = self._confusions_of_broken_cases()
        grown = []
        for expected, chosen in seen:
            old_weight = old_matrix.weight(expected, chosen)
            new_weight = new_matrix.weight(expected, chosen)
            if not is_below(old_weight, new_weight):
                continue
            case_ids = cases_by_class[expected]
            pairs = (_avoidance(chosen, before[case_id], after[case_id]) for case_id in case_ids)
            level = _FALSE_ALARM_RATE / len(seen)
            beyond_noise = (expected, chosen) in confirmed or permutation_p(pairs, level) <= level
            weights = round(old_weight, 6), round(new_weight, 6)
            grown.append(Confusion(expected.name, chosen, len(case_ids), *weights, beyond_noise))
        grown.sort(key=lambda each: (not each.beyond_noise, each.before - each.after))
        return grown[:_MAX_CONFUSIONS]

    def _confusions_of_broken_cases(self) -> set[tuple[Choice, Choice]]:
        """Returns what the cases that were confirmed as broken now choose in most of their trials."""
        confusions = set()
        for case_id in self._paired:
            if self._status.get(case_id) != "broke":
                continue
            choices = self._fresh_choices(self._evidence, case_id, with_rechecks=True)
            ((chosen, count),) = Counter(choices).most_common(1)
            if 2 * count > len(choices):
                confusions.add((self._expected[case_id], chosen))
        return confusions


def _avoidance(wrong: Choice, before: list[Choice], after: list[Choice]) -> Pair:
    """Grades a case's trials with 0 where they made this wrong choice, so that its growth is a drop."""
    return [float(choice != wrong) for choice in before], [float(choice != wrong) for choice in after]
