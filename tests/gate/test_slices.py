"""Both rules, within each slice of a suite."""

import json

import pytest

from ai_eval import Case, Suite, run, scorer
from ai_eval.core.run import decode_run, encode_run
from ai_eval.integrity.privacy import as_private
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")

BY_TAGS = {"slice_by": ["tags"]}


def language(number):
    return "de" if number < 4 else "en"


def suite_of(task=lambda case: 1, gate=BY_TAGS, group=language, size=100):
    cases = [
        Case(
            n,
            f"class-{language(n)}",
            id=str(n),
            tags=[group(n)],
            metadata={"user": {"from": f"land-{group(n)}"}},
        )
        for n in range(size)
    ]
    return Suite(
        "s", cases, task=task, evaluators=[scorer("g", lambda output: output)], threshold=0, gate=gate
    )


def german_breaks(case):
    return int(case >= 4)


def german_halves(case, trial):
    return int(case >= 4 or (case + trial.attempt) % 2)


def headline(result):
    return render_markdown(result).splitlines()[0]


def edits(result):
    return [(edit.kind, edit.name, edit.cases) for edit in result.edits]


@pytest.fixture
def main(library):
    return run(suite_of(), repeats=5)


@pytest.mark.parametrize(
    ("by", "label"),
    [
        ("tags", "tag `de`"),
        ("expected", "expected `class-de`"),
        ("metadata.user.from", "`user.from` `land-de`"),
    ],
)
@pytest.mark.slow
def test_a_broken_slice_is_red_and_named(project, by, label):
    project.write("ai-eval.toml", f'[gate]\nslice_by = ["{by}"]')
    result = run(suite_of(german_breaks, gate=True), baseline=run(suite_of(gate=True), repeats=5))
    assert result.verdict == "fail"
    assert headline(result).endswith(f"{label} in `s` fell from 100% to 0%: 4 of its 4 cases broke")
    assert "↳" in render_markdown(result)


def test_without_the_setting_it_passes_and_the_report_names_the_tag_and_the_class():
    result = run(suite_of(german_breaks, gate=True), baseline=run(suite_of(gate=True), repeats=5))
    report = render_markdown(result)
    assert result.verdict == "pass"
    assert 'fill tag `de`. With `slice_by = ["tags"]`' in report
    assert "fill expected `class-de`" in report


def test_scattered_breaks_fill_nothing():
    scattered = suite_of(lambda case: int(case not in (0, 50, 60)), gate=True)
    assert " fill " not in render_markdown(run(scattered, baseline=run(suite_of(gate=True), repeats=5)))


@pytest.mark.slow
@pytest.mark.parametrize(("broken", "verdict"), [({0}, "pass"), ({0, 1}, "fail"), ({50, 51}, "pass")])
def test_it_takes_two_cases_and_more_than_the_rate_of_the_slice(main, broken, verdict):
    assert run(suite_of(lambda case: int(case not in broken)), baseline=main).verdict == verdict


@pytest.mark.slow
def test_a_slice_in_doubt_gets_rounds_of_its_own(main):
    def eight(number):
        return "de" if number < 8 else "en"

    halved = suite_of(lambda case, trial: int(case >= 8 or (case + trial.attempt) % 2), group=eight, size=400)
    result = run(halved, baseline=run(suite_of(group=eight, size=400), repeats=5))
    (suite,) = result.suites
    assert (result.verdict, suite.regressed, suite.rounds) == ("fail", [], 1)
    assert {trial.case for trial in suite.trials if trial.attempt > 1} == set("01234567")
    assert "tag `de` in `s` fell from 100% to 50%" in headline(result)
    assert "8 cases fell" in render_markdown(result)


def test_one_unlucky_round_in_a_slice_passes(main):
    result = run(suite_of(lambda case, trial: int(case > 1 or trial.attempt > 1)), baseline=main)
    assert (result.verdict, result.suites[0].slices) == ("pass", [])


def test_a_slice_that_rose_is_a_row_too():
    def ten(number):
        return "de" if number < 10 else "en"

    baseline = run(suite_of(lambda case: int(case >= 10), group=ten), repeats=5)
    result = run(suite_of(group=ten), baseline=baseline)
    assert result.verdict == "pass"
    assert [(each.name.key, each.change.after) for each in result.suites[0].slices] == [("de", 1)]


def test_skipping_a_slice_breaks_it(main):
    assert run(suite_of(lambda case: 1 if case >= 4 else None), baseline=main).verdict == "fail"


def test_moving_broken_cases_out_of_a_slice_is_an_edit_and_still_red(main):
    result = run(suite_of(german_breaks, group=lambda number: "en"), baseline=main)
    assert result.verdict == "fail"
    assert ("slice_left", "tags", list("0123")) in edits(result)


def test_moving_good_cases_into_a_slice_hides_nothing(main):
    def diluted(number):
        return "de" if number < 95 else "en"

    result = run(suite_of(german_breaks, group=diluted), baseline=main)
    assert (result.verdict, len(result.suites[0].slices)) == ("fail", 1)


def test_dropping_the_setting_is_an_edit_and_still_red(main):
    result = run(suite_of(german_breaks, gate=True), baseline=main)
    assert (result.verdict, edits(result)) == ("fail", [("slicing_removed", "tags", [])])


def test_a_baseline_from_before_the_setting_serves():
    result = run(suite_of(german_breaks), baseline=run(suite_of(gate=True), repeats=5))
    assert (result.verdict, result.edits) == ("fail", [])


def test_a_private_run_keeps_its_slices_and_none_of_their_values():
    gate = {"slice_by": ["expected", "metadata.user.from"]}
    baseline = as_private(run(suite_of(gate=gate), repeats=5))
    result = as_private(run(suite_of(german_breaks, gate=gate), baseline=baseline))
    assert (result.verdict, result.edits) == ("fail", [])
    stored = decode_run(encode_run(result), "run")
    text = encode_run(baseline).decode() + encode_run(stored).decode() + render_markdown(stored)
    assert not [word for word in ("class-", "land-", '"de"') if word in text]
    assert "(the slice of `0`)" in headline(stored)


@pytest.mark.slow
def test_hundreds_of_slices_cost_no_trial_when_nothing_moved():
    def pair(number):
        return str(number // 2)

    baseline = run(suite_of(group=pair, size=600), repeats=5)
    assert len(run(suite_of(group=pair, size=600), baseline=baseline).suites[0].trials) == 600


def test_an_evaluator_may_name_tags_unless_it_has_a_default_of_its_own():
    evaluators = [
        scorer("given", lambda tags: tags == ["a", "b"]),
        scorer("own", lambda output, tags=("p",): tags == ("p",)),
    ]
    suite = Suite("s", [Case(1, tags=("a", "b"))], task=lambda case: 1, evaluators=evaluators)
    assert [metric.mean for metric in run(suite).suites[0].metrics] == [1, 1]


MODULE = """
def task(case):
    return int(case >= 4 or "BROKEN" not in os.environ)

cases = [Case(n, id=str(n), metadata={"language": "de" if n < 4 else "en"}) for n in range(100)]
suite = Suite("s", cases, task=task, evaluators=[scorer("g", lambda output: output)])
"""


@pytest.fixture
def sliced(project):
    project.write("ai-eval.toml", '[gate]\nslice_by = ["metadata.language"]')
    project.module(MODULE)
    return project


@pytest.mark.slow
def test_shards_and_compare_judge_slices_and_every_format_shows_them(sliced):
    sliced.run("--all", "--repeats", "5", save="main.json")
    for shard in (1, 2):
        sliced.run("--all", "--shard", f"{shard}/2", env={"BROKEN": "1"}, save=f"{shard}.json")
    files = ("--json", "pr.json", "--html", "pr.html", "--junit", "pr.xml")
    merged = sliced.cli("merge", "1.json", "2.json", "--baseline", "main.json", *files, env={"BROKEN": "1"})
    compared = sliced.cli("compare", "pr.json", "--baseline", "main.json")
    assert (merged.code, compared.code) == (1, 1)
    for text in (
        merged.out,
        compared.out,
        *((sliced.root / name).read_text() for name in ("pr.html", "pr.xml")),
    ):
        assert "↳ language de" in text
    assert json.loads((sliced.root / "pr.json").read_text())["suites"][0]["slices"][0]["broken"] == list(
        "0123"
    )


@pytest.mark.slow
def test_a_key_that_no_case_has_is_refused_by_check_and_told_by_a_run(sliced):
    sliced.write("ai-eval.toml", '[gate]\nslice_by = ["metadata.langauge"]')
    checked = sliced.cli("--check")
    assert checked.code == 2
    assert "'metadata.langauge', which no case has. Did you mean 'metadata.language'?" in checked.err
    assert "guards nothing" in " ".join(sliced.cli("--all").out.split())


@pytest.mark.slow
def test_a_slice_finds_its_column_however_a_spreadsheet_spells_it(project):
    rows = "".join(f"{number},{number},{'de' if number < 3 else 'en'}\n" for number in range(63))
    project.write("cases.csv", f"Input,Expected,Source Language\n{rows}")
    project.write("ai-eval.toml", '[gate]\nslice_by = ["metadata.source_language"]')
    project.write("s.eval.yaml", "name: s\ntask: app:answer\ndataset: cases.csv")
    project.write("app.py", "def answer(text): return text")
    project.run("--all", "--repeats", "5", save="main.json")
    project.write("app.py", "def answer(text): return text if int(text) >= 3 else 'no idea'")
    broken = project.cli("--all", "--baseline", "main.json")
    assert broken.code == 1
    assert "↳ source_language de" in broken.out


@pytest.mark.slow
def test_one_module_need_not_have_the_projects_key(sliced):
    sliced.module('suite = Suite("other", [Case("a", "a")], task=lambda text: text)', "b.eval.py")
    assert [sliced.cli("--check", *chosen).code for chosen in ((), ("b.eval.py",))] == [0, 0]
