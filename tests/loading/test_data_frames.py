"""Cases that come from pandas."""

import io

import pytest

import ai_eval
from ai_eval import Case, EvalError, Suite, chat
from ai_eval.evaluators import contains, contains_any, exact_match

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("library")]


def frame(text, **options):
    import pandas

    return pandas.read_csv(io.StringIO(text), **options)


def suite_of(dataset, **fields):
    return Suite("s", dataset, **{"task": lambda input: input, "evaluators": [contains], **fields})


SHAPES = [
    lambda table: table,
    lambda table: lambda: table,
    lambda table: table.to_dict("records"),
    lambda table: table.convert_dtypes().astype(object).to_dict("records"),
    lambda table: [Case(row.input, row.expected) for row in table.itertuples()],
    lambda table: [Case(row.input, row.expected) for row in table.convert_dtypes().itertuples()],
]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_empty_cell_is_no_expected_value(shape):
    dataset = shape(frame("input,expected\nLima,Lima\nfinance,\n"))
    with pytest.raises(EvalError, match="nothing to compare the output with"):
        ai_eval.plan(suite_of(dataset))
    run = ai_eval.run(suite_of(dataset, evaluators=[contains("i")]))
    assert [case.expected for case in run.suites[0].cases] == ["Lima", None]


@pytest.mark.parametrize("shape", SHAPES[:3])
def test_an_empty_input_is_refused(shape):
    with pytest.raises(EvalError, match="Fill it in"):
        ai_eval.plan(suite_of(shape(frame("input,expected\n,Lima\na,b\n"))))


def test_every_mark_for_an_empty_cell_is_missing():
    import numpy
    import pandas

    for mark in (pandas.NaT, pandas.NA, numpy.float32("nan"), numpy.datetime64("NaT", "s")):
        for case, evaluator in [(Case("a", mark), contains), (Case("a", ["b", mark]), contains_any)]:
            with pytest.raises(EvalError, match=r"nothing to compare|is empty"):
                ai_eval.plan(suite_of([case], evaluators=[evaluator]))


def test_a_frame_keeps_its_index_its_whole_numbers_and_its_other_columns():
    table = frame("id,Text,expected,tags,source\n7,42,42,a,\n8,1,,,web\n", index_col="id")
    same = ai_eval.scorer("same", lambda output, expected: expected is None or f"{output}" == f"{expected}")
    run = ai_eval.run(suite_of(table, columns={"input": "text"}, evaluators=[same]))
    assert [(case.id, case.expected) for case in run.suites[0].cases] == [("7", 42), ("8", None)]
    assert run.suites[0].metrics[0].mean == 1


@pytest.mark.parametrize("shape", SHAPES[:3])
def test_an_empty_cell_fills_a_placeholder_with_nothing(server, shape):
    dataset = shape(frame("q,hint,a\nWhy?,,Why?\nHow?,So.,How?So.\n"))
    task = chat("echo", endpoint=server.url, prompt="{q}{hint}")
    run = ai_eval.run(suite_of(dataset, task=task, columns={"expected": "a"}, evaluators=[exact_match]))
    assert run.suites[0].metrics[0].mean == 1
