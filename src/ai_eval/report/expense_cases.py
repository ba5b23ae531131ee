"""The tables of the cases whose cost or latency rose most."""

from collections.abc import Iterator

from ai_eval.core.run import Run
from ai_eval.report.expenses import LABELS, amount_text
from ai_eval.report.panels import Panel, PanelColumn, Table
from ai_eval.report.words import name, say


def expense_panels(run: Run) -> Iterator[Panel]:
    """Yields, for each expense that rose, a folded table of the cases that rose most."""
    for suite in run.suites:
        labels = {case.id: case.label or case.id for case in suite.cases}
        for expense in suite.expenses:
            columns = [PanelColumn("Case"), PanelColumn("Before", True), PanelColumn("Now", True)]
            table = Table(columns, [])
            for case in expense.largest_rises:
                amounts = [amount_text(amount, expense.unit) for amount in (case.before, case.after)]
                table.rows.append([name(labels.get(case.case, case.case), quiet=True), *amounts])
            if table.rows:
                title = say(f"Where {LABELS[expense.unit]} rose most in {{}}", suite.title)
                yield Panel(table, title, folded=True)
