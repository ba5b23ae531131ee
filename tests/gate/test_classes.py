"""The method `classify`: its figures, their comparison with a baseline, and how reports show them."""

import json
import random
import re

import pytest
from support import Says, as_github_renders
from support.exports import exported

import ai_eval
from ai_eval import Case, EvalError, Run, Suite
from ai_eval.evaluators import classify
from ai_eval.integrity.privacy import as_private
from ai_eval.report.formats import FORMATS
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")
QUEUES = ["billing"] * 20 + ["shipping"] * 20 + ["fraud"] * 5


def run_of(choose, truth=QUEUES, evaluator=classify, **options):
    """Runs a classifier. `choose` takes the right class, the case's number and the attempt."""
    cases = [Case(number, each, id=f"case-{number}") for number, each in enumerate(truth)]

    def task(number, trial):
        return choose(truth[number], number, trial.attempt)

    return ai_eval.run(Suite("router", cases, task=task, evaluators=[evaluator], threshold=0), **options)


def perfect(right, *_):
    return right


def without_fraud(right, *_):
    return "billing" if right == "fraud" else right


def figures(run):
    return run.suites[0].metrics[0].classification


def scores(run):
    return {each.name: each for each in figures(run).classes}


def cells(run):
    return {
        (each.name, chosen.no_class or chosen.name): weight
        for each in figures(run).classes
        for chosen, weight in each.chosen
    }


def headline(run):
    return render_markdown(run).splitlines()[0]


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 3])
def test_the_figures_are_those_of_scikit_learn(repeats):
    from sklearn import metrics

    dice = random.Random(repeats)
    labels = list("abcdef")
    truth = dice.choices(labels, weights=[9, 5, 3, 2, 1, 1], k=120)
    # "f" is never chosen, and some answers are no class.
    answers = {
        (number, attempt): right if right != "f" and dice.random() < 0.6 else dice.choice([*"abcde", "hm"])
        for number, right in enumerate(truth)
        for attempt in range(1, repeats + 1)
    }
    run = run_of(lambda _, number, attempt: answers[number, attempt], truth, repeats=repeats)
    sides = [truth[number] for number, _ in answers], list(answers.values())

    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        *sides, labels=labels, zero_division=0
    )
    summary = ai_eval.summarize(run, classes=True).classes
    for ours in (figures(run).classes, [summary[label] for label in labels]):
        assert [each.precision or 0 for each in ours] == pytest.approx(precision)
        assert [each.recall for each in ours] == pytest.approx(recall)
        assert [each.f1 for each in ours] == pytest.approx(f1)
    assert [each.cases for each in figures(run).classes] == list(support / repeats)
    assert figures(run).macro_f1 == pytest.approx(metrics.f1_score(*sides, labels=labels, average="macro"))
    matrix = metrics.confusion_matrix(*sides, labels=labels) / repeats
    weights = cells(run)
    assert [weights.get((row, column), 0) for row in labels for column in labels] == pytest.approx(
        matrix.flatten(), abs=1e-5
    )


def test_a_class_that_is_never_chosen_is_in_the_headline(tmp_path):
    run = run_of(without_fraud, baseline=run_of(perfect, repeats=5))
    run.save(tmp_path / "run.json")
    report = render_markdown(Run.load(tmp_path / "run.json"))
    assert run.verdict == "fail"
    assert "; `fraud` is never chosen" in report.splitlines()[0]
    assert "`fraud` is taken for `billing` in 5 of 5 cases, against 0 on the baseline\n" in report
    assert "| fraud | 5 | never chosen | 0.0% | 0.0% | 100.0% | 🔻 −100.0 |" in report
    assert "| billing | 20 | 80.0% | 100.0% | 88.9% | 100.0% | −11.1 |" in report
    assert "| Macro F1 |  |  |  | 63.0% | 100.0% | −37.0 |" in report
    assert "matrix" not in report


def test_a_pass_within_the_allowance_says_so_too():
    truth = [*QUEUES[:40], "fraud"]
    run = run_of(without_fraud, truth, baseline=run_of(perfect, truth, repeats=5))
    assert run.verdict == "pass"
    assert "`fraud` is never chosen" in headline(run)


@pytest.mark.slow
def test_a_class_is_not_called_abandoned_without_cause():
    lucky = run_of(
        lambda right, number, attempt: right if (number, attempt) == (44, 1) else "billing", repeats=5
    )
    assert not scores(run_of(without_fraud, baseline=lucky))["fraud"].abandoned
    baseline = run_of(perfect, repeats=5)
    chosen_wrongly = run_of(
        lambda right, n, _: "fraud" if n == 0 else without_fraud(right), baseline=baseline
    )
    assert "never chosen" not in headline(chosen_wrongly)
    crashes = run_of(lambda right, *_: 1 / 0 if right == "fraud" else right, baseline=baseline)
    assert "never chosen" not in headline(crashes)


@pytest.mark.slow
def test_unequal_numbers_of_trials_and_rechecks_make_no_confusion_grow():
    def steady(right, number, _):
        return "shipping" if number < 4 else right

    for before, after in ((5, 1), (1, 5)):
        run = run_of(steady, repeats=after, baseline=run_of(steady, repeats=before))
        assert (figures(run).grown, cells(run)["billing", "shipping"]) == ([], 4)
        assert scores(run)["billing"].f1_change == pytest.approx((8 / 9, 8 / 9))
    broken = run_of(steady, baseline=run_of(perfect, repeats=5))
    assert len(broken.suites[0].trials) > len(QUEUES)
    assert [(each.before, each.after, each.beyond_noise) for each in figures(broken).grown] == [(0, 4, True)]


@pytest.mark.slow
def test_noise_is_rarely_called_a_grown_confusion():
    def noisy(seed):
        def choose(right, number, attempt):
            dice = random.Random(f"{seed} {number} {attempt}")
            return right if dice.random() < 0.7 else dice.choice(QUEUES)

        return choose

    baseline = run_of(noisy("main"), repeats=5)
    runs = [run_of(noisy(seed), baseline=baseline) for seed in range(10)]
    assert all(figures(run).grown for run in runs)
    assert sum("Confusions that grew" in render_markdown(run) for run in runs) <= 1


def test_new_cases_do_not_count_as_a_change():
    truth = [*QUEUES, *["fraud"] * 5]
    run = run_of(lambda right, n, _: right if n < 45 else "billing", truth, baseline=run_of(perfect))
    assert (scores(run)["fraud"].recall, scores(run)["fraud"].f1_change) == (0.5, (1, 1))
    assert figures(run).grown == []
    assert "over the 45 cases that both runs graded" in render_markdown(run)


def test_free_text_errors_and_empty_answers_take_one_column_each():
    def choose(right, number, _):
        return {0: " BILLING ", 1: "", 2: "x" * 500}.get(number, f"Maybe {number}") if number < 44 else 1 / 0

    run = run_of(choose)
    assert cells(run) == {
        ("billing", "billing"): 1,
        ("billing", "no_answer"): 1,
        ("billing", "other"): 18,
        ("shipping", "other"): 20,
        ("fraud", "other"): 4,
        ("fraud", "error"): 1,
    }
    assert exported(run, "html").decode().count('<th scope="col">') == 6


def test_a_refusal_is_a_miss_of_its_class(server):
    server.answer = lambda request: Says("No.", ending="refusal") if "stolen" in str(request) else "billing"
    task = ai_eval.chat("m", endpoint=server.url)
    run = ai_eval.run(
        Suite("s", [Case("bill", "billing"), Case("stolen", "fraud")], task=task, evaluators=[classify])
    )
    assert cells(run) == {("billing", "billing"): 1, ("fraud", "no_answer"): 1}


def test_the_class_may_be_a_field_or_be_extracted():
    as_json = run_of(
        lambda right, n, _: {"spam": right} if n else "oops", [True, True, False], classify(path="spam")
    )
    assert cells(as_json) == {("true", "no_answer"): 1, ("true", "true"): 1, ("false", "false"): 1}
    evaluator = classify(extract=r"So: (\w+)", extract_value=r"#### (\w+)")
    truth = ["hm #### a", "hm #### b", "oh #### b"]
    extracted = run_of(lambda _, number, __: "So: a" if number < 2 else "no idea", truth, evaluator)
    assert (cells(extracted), figures(extracted).left_out) == ({("a", "a"): 1, ("b", "a"): 1}, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("value", "words"), [(["a", "b"], "one class"), (" ", "empty"), ("x" * 201, "200")])
def test_what_is_no_class_is_refused_before_any_trial(value, words):
    with pytest.raises(EvalError, match=words):
        run_of(perfect, [value])


def test_a_private_run_names_no_class_and_still_serves_as_a_baseline():
    baseline = as_private(run_of(perfect, repeats=5))
    run = run_of(without_fraud, baseline=baseline)
    assert "`fraud` is never chosen" in headline(run)
    assert (figures(run).grown, figures(run).macro_f1_change) == ([], None)
    for private in (baseline, as_private(run)):
        for format in FORMATS:
            assert not re.search(b"fraud|billing|shipping", exported(private, format))


def test_a_class_is_only_text_and_its_secrets_are_masked(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2-hunter2")
    truth = ["<img src=x> | [a](b)", "hunter2-hunter2"] * 3
    run = run_of(lambda *_: truth[1], truth, baseline=run_of(perfect, truth, repeats=5))
    assert "never chosen" in headline(run)
    for html in (as_github_renders(render_markdown(run)), exported(run, "html").decode()):
        assert "<img" not in html
    assert "hunter2" not in json.dumps(run.to_dict())


def test_hundreds_of_classes_make_a_bounded_report():
    truth = [f"intent {number}" for number in range(300)]
    run = run_of(lambda right, number, _: truth[number + 1] if number < 200 else right, truth)
    page = exported(run, "html").decode()
    assert (page.count('<th scope="row"'), page.count('<th scope="col">')) == (50, 51)
    assert "the 100 worst classes" in render_markdown(run)


def test_a_browser_shades_the_matrix(browser, tmp_path):
    file = tmp_path / "report.html"
    file.write_bytes(exported(run_of(without_fraud, baseline=run_of(perfect, repeats=5)), "html"))
    page = browser.new_page()
    page.goto(file.as_uri())
    assert page.locator(".matrix thead th").all_inner_texts() == ["billing", "fraud", "shipping"]
    row = page.locator(".matrix tbody tr", has_text="fraud").locator("td")
    assert row.all_inner_texts() == ["5", "", ""]
    wrong, empty, _ = row.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).backgroundColor)")
    assert wrong != empty
    assert page.locator(".matrix .marked").get_attribute("title") == "fraud → billing"
