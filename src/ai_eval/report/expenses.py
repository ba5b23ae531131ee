"""The words for a subject's cost and latency against the baseline's."""

from collections.abc import Iterator

from ai_eval.core.expenses import Expense, Unit
from ai_eval.core.results import SuiteResult
from ai_eval.core.rules import settings_with
from ai_eval.core.run import Run
from ai_eval.report.words import Name, Sentence, bar, dollars, duration, first_names, say
from ai_eval.util.values import pluralize

LABELS: dict[Unit, str] = {"dollars": "cost", "tokens": "tokens", "calls": "calls", "seconds": "latency"}
_RATIO_WORTH_A_LIMIT = 2


def label(expense: Expense) -> str:
    return f"{LABELS[expense.unit]} a case"


def amount_text(amount: float, unit: Unit) -> str:
    if unit == "seconds":
        return duration(amount)
    if unit == "dollars":
        # Two decimals would show $0.011 and $0.014 alike.
        return f"${amount:.3f}" if 0.01 <= amount < 1 else dollars(amount)
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"


def rise_text(expense: Expense) -> str:
    """Returns the change, as in "+31%" or "×2.4". Rounding never shows a failing rise as its limit."""
    if not expense.before:
        return "up from 0"
    rise = expense.after / expense.before - 1
    just_past = (
        expense.past_limit and expense.limit is not None and rise - expense.limit < 0.1 * max(rise, 0.1)
    )
    if rise >= 1 and not just_past:
        return f"×{rise + 1:,.0f}" if rise >= 9 else f"×{rise + 1:.1f}"
    for decimals in range(9):
        if not just_past or round(rise * 100, decimals) > (expense.limit or 0) * 100 + 1e-9:
            break
    return f"{rise * 100:+.{decimals}f}%".replace("-", "−")


def limit_text(expense: Expense) -> str:
    return "no limit" if expense.limit is None else f"≤ +{bar(expense.limit)}"


def describe_expense(suite: SuiteResult, expense: Expense) -> Sentence:
    """Returns the headline's words for an expense that rose, or that can't be measured any more."""
    if expense.lost and not expense.is_too_high:
        return say("the model calls of {} can no longer be seen, so its cost is unknown", suite.title)
    before = amount_text(expense.before, expense.unit)
    after = amount_text(expense.after, expense.unit)
    return say(f"{label(expense)} in {{}} rose from {before} to {after} ({rise_text(expense)})", suite.title)


def expense_caveats(run: Run) -> Iterator[Sentence]:
    """Yields what the first line of a pass should say of cost and latency."""
    caveats = [
        caveat
        for suite in run.suites
        for expense in suite.expenses
        if suite.gate and (caveat := _caveat(suite, expense))
    ]
    yield from caveats[:2]


def _caveat(suite: SuiteResult, expense: Expense) -> Sentence | None:
    if expense.is_too_high or expense.lost:
        return None  # It is a cause that was excused, and is told as one.
    if expense.drifted:
        return say("{}, which is drift", describe_expense(suite, expense))
    if expense.past_limit:
        return say("{}, which may be noise", describe_expense(suite, expense))
    if expense.limit is not None and not expense.compared:
        return say(f"the {expense.kind} of {{}} could not be compared", suite.title)
    if expense.limit is not None and expense.unmeasured:
        cases = pluralize(len(expense.unmeasured), "case")
        return say(f"the {expense.kind} of {cases} in {{}} is not fully known", suite.title)
    return describe_expense(suite, expense) if _lacks_a_limit(expense) and expense.kind == "cost" else None


def _lacks_a_limit(expense: Expense) -> bool:
    return expense.limit is None and expense.after >= _RATIO_WORTH_A_LIMIT * expense.before


def expense_remarks(run: Run, baseline: Name) -> Iterator[Sentence]:
    """Yields what a reader must know to judge the rows for cost and latency."""
    expenses = [(suite, expense) for suite in run.suites for expense in suite.expenses]
    if run.verdict != "error":  # The errors are then the news, and explain what could not be measured.
        for suite, expense in expenses:
            yield from _remarks_on(suite, expense)
    if any(expense.prices_changed for _, expense in expenses):
        template = (
            "{} differs from what {} recorded. Both sides are costed alike where the model is the same."
        )
        yield say(template, "[prices]", baseline)
    if any(each.kind == "latency" and each.moved and each.on_base is None for _, each in expenses):
        template = (
            "Latency on {} was measured at another time, perhaps on another machine, and that moves it too."
        )
        yield say(template, baseline)
    unlimited = [
        each for suite, each in expenses if suite.gate and each.beyond_noise and _lacks_a_limit(each)
    ]
    if run.verdict == "pass":
        for setting in dict.fromkeys(expense.setting for expense in unlimited):
            yield say("To make such a rise red, set {} under {}.", setting, "[gate]")


def _remarks_on(suite: SuiteResult, expense: Expense) -> Iterator[Sentence]:
    if expense.limit is None:
        return
    if expense.unmeasured:
        cases = pluralize(len(expense.unmeasured), "case")
        why = "a trial errored"
        if expense.kind == "cost":
            why = "a call failed or was not seen, here or in the baseline"
        sentence = say(f"{{}} can't check all of {cases} in {{}}: {why}.", expense.setting, suite.title)
        if expense.kind == "cost":
            sentence += say(" State what can't be seen with {}.", "trial.set_usage(...)")
        yield sentence
    has_new_model = suite.comparison is not None and bool(suite.comparison.served_before)
    if expense.unit in ("tokens", "calls") and expense.compared and has_new_model:
        template = (
            f"Without a price, {{}} is compared in {expense.unit}, which miss a dearer model. Set {{}}."
        )
        yield say(template, suite.title, "[prices]")


def idle_cost_limit(run: Run) -> Iterator[Sentence]:
    """Yields an aside on suites with no sign of a model call, as a service that they call may make some."""
    titles = [
        suite.title
        for suite in run.suites
        if suite.gate and suite.comparison and not suite.cost
        if settings_with(run.gate, suite.rules).max_cost_rise is not None
    ]
    if titles:
        template = "No model call of {} was seen, so {} limits nothing there."
        yield say(template, first_names(titles), "max_cost_rise")
