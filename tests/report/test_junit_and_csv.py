import csv
import io
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml
from support.exports import HOSTILE, against_main, command, exported, router, saying

import ai_eval
from ai_eval import Case, Suite, scorer
from ai_eval.integrity.privacy import as_private


def marks(run):
    """What a JUnit reader finds that is not a pass. The stated totals must be its own too."""
    report = JUnitXml.fromstring(exported(run, "junit"))

    def totals():
        return [(each.tests, each.failures, each.errors) for each in (report, *report)]

    stated = totals()
    report.update_statistics()
    assert totals() == stated
    tests = [test for suite in report for test in suite]
    assert len(tests) > sum(len(suite.cases) for suite in run.suites)
    found = {test.name: type(test.result[0]).__name__ for test in tests if test.result}
    assert bool({"Failure", "Error"} & {*found.values()}) == (run.verdict in ("fail", "error"))
    return found


def test_a_pass_is_not_red_though_a_case_fails(library):
    assert marks(ai_eval.run(router())) == {}
    assert marks(ai_eval.run(router(wrong=[3]))) == {"c3": "Skipped"}


def test_a_metric_under_its_threshold_fails_with_its_cases(library):
    expected = dict.fromkeys(["verdict", "right", "c1", "c2", "c3"], "Failure")
    assert marks(ai_eval.run(router(wrong=[1, 2, 3]))) == expected


def test_only_the_case_that_broke_is_blamed(library):
    run = against_main(router(wrong=[1, 2]), main=router(wrong=[2]))
    assert marks(run) == {"verdict": "Failure", "right": "Failure", "c1": "Failure", "c2": "Skipped"}
    text = exported(run, "junit").decode()
    assert "broke: right: 5 of 5 on the baseline, 0 of" in text
    assert "- queue 1\n+ general" in text
    assert not re.search("queue|general|label", exported(as_private(run), "junit").decode())


def test_errors_are_red_only_past_the_allowance(library):
    assert marks(ai_eval.run(router(raising=[4]))) == dict.fromkeys(["verdict", "right", "c4"], "Error")
    Path("ai-eval.toml").write_text("[gate]\nmax_errors = 1\n[report]\ndumps = false")
    run = ai_eval.run(router(raising=[4]))
    assert marks(run) == {"c4": "Skipped"}
    assert b"Expected" not in exported(run, "junit")


def test_what_does_not_gate_is_never_red(library):
    run = ai_eval.run([router(), router(wrong=range(9), raising=[9], name="extra", gate=False)])
    assert set(marks(run).values()) == {"Skipped"}


def test_a_red_run_whose_cases_all_pass(library):
    assert marks(against_main(router(cases=3)))["verdict"] == "Failure"  # the comparison is lost
    skipping = Suite(
        name="s", task=str, dataset=[Case(input=1, id="a")], evaluators=[scorer("k", lambda: None)]
    )
    assert marks(ai_eval.run(skipping)) == {"verdict": "Error", "k": "Error", "a": "Skipped"}
    interrupted = ai_eval.run(router())
    interrupted.finished, interrupted.verdict = False, "error"
    del interrupted.suites[0].trials[-1]
    assert marks(interrupted) == {"verdict": "Error", "right": "Skipped", "c9": "Skipped"}


def test_an_accepted_regression_is_not_red(library, capsys):
    ai_eval.run(router()).save("main.json")
    ai_eval.run(router(wrong=[1])).save("pr.json")
    command(capsys, "compare", "pr.json", "--baseline", "main.json", "--accept", "--json", "out.json")
    assert marks(ai_eval.Run.load("out.json")) == {"c1": "Skipped"}


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(HOSTILE) | st.text(st.characters(max_codepoint=0xA0) | st.characters(), min_size=1))
def test_any_text_leaves_both_formats_readable(library, text):
    run = saying(text)
    assert marks(run)["b"] == "Error"
    assert [row["grade"] for row in table(run)] == ["0.0", "0.0"]


def test_an_output_cannot_attach_a_file_of_the_machine(library):
    assert b"[[ATTACHMENT|" not in exported(saying("[[ATTACHMENT|notes.txt]]"), "junit")


def table(run):
    data = exported(run, "csv")
    assert data.startswith(b"\xef\xbb\xbfrun,suite,")
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""), strict=True))


def test_the_csv_gives_back_the_mean(library):
    run = against_main(router(wrong=[1]))
    rows = table(run)
    grades = [float(row["grade"]) for row in rows if row["in_mean"] == "true"]
    assert len(grades) < len(rows) == len(run.suites[0].trials)
    assert sum(grades) / len(grades) == pytest.approx(run.suites[0].metrics[0].mean)
    expected = {"case": "c1", "label": "label 1", "metric": "right", "status": "broke", "input": "1"}
    assert rows[1].items() >= {**expected, "output": "general", "comment": "got general"}.items()
    assert not re.search("queue|general|label", str([[*row.values()] for row in table(as_private(run))]))


@pytest.mark.parametrize(
    "formula",
    [
        "=1+1",
        "+1+1",
        "-1+1",
        "@SUM(1)",
        "\t=1+1",
        "\r=1+1",
        " \n=1+1",
        "＝1+1",
        "a;=1+1",
        "a\n-SUM(1)",
        'a;"=1',
    ],
)
def test_no_cell_is_a_formula_whatever_the_separator(library, formula):
    run = saying(formula)
    run.suites[0].name = run.suites[0].variant = formula
    text = exported(run, "csv").decode("utf-8-sig")
    for separator in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator) for cell in row
        ]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]


@pytest.mark.parametrize(
    "text", ['say "é", then\nstop', "-5", "-0.25", "Steps:\n- one (first)\n- two; a = b"]
)
def test_ordinary_text_is_as_it_was(library, text):
    assert table(saying(text))[0]["output"] == text


def test_a_cell_fits_in_excel(library):
    cell = table(saying("x" + "😀" * 20_000))[0]["output"]
    assert 30_000 < len(cell.encode("utf-16-le")) // 2 <= 32_767
    assert cell.endswith("😀…")


@pytest.mark.slow
def test_the_flags_and_export_write_the_same_files(project, library, capsys):
    project.module("suite = Suite(name='s', task=str, dataset=[Case(input=n, expected='1') for n in (1, 2)])")
    formats = ("junit", "csv", "html")
    result = project.run(*(part for each in formats for part in (f"--{each}", f"out/{each}")))
    assert result.code == 1
    for each in formats:
        assert command(capsys, "export", "latest", "--format", each, "-o", "again")[0] == 0
        assert Path("again").read_bytes() == Path("out", each).read_bytes()
    project.run("--shard", "1/2")
    assert marks(ai_eval.Run.load("run.json"))["verdict"] == "Skipped"
