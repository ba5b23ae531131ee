"""What the pages show, in a browser, is right and complete."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
import requests
from msgspec.structs import replace
from playwright.sync_api import expect
from support.dashboard import run_of
from support.exports import render_html

from ai_eval import Case, Suite, chat, run, scorer
from ai_eval.integrity.sealing import seal
from ai_eval.store.database import Store
from ai_eval.store.run_index import RunIndex

LEFT_EDGE = """(element, index) => {
  const range = new Range();
  range.setStart(element.firstChild, index);
  range.setEnd(element.firstChild, index + 1);
  return range.getBoundingClientRect().left;
}"""


@pytest.fixture
def tab(browser):
    with closing(browser.new_page()) as page:
        yield page


@pytest.mark.slow
def test_compare_shows_a_worse_case_despite_an_error_and_its_figures_add_up(tab, dashboard):
    def task(id, trial):
        if id == "worse" and trial.attempt == 1:
            raise OSError("down")
        return {"worse": "no", "later": "yes" + "!" * (trial.attempt - 1)}.get(id, "yes")

    a = dashboard.upload(run_of({"worse": "yes", "later": "yes", "old": "no"}, repeats=2))
    cases = [Case(id, "yes", id=id) for id in ("worse", "later", "new")]
    b = dashboard.upload(run(Suite("quiz", cases, task=task, repeats=2)))
    tab.goto(f"{dashboard.url}/compare?a={a}&b={b}")
    figures = [re.compile(text) for text in (r"^100.0%66.7% in its run", r"^50.0%", r"^−50.0 ", r"^0–1–1")]
    expect(tab.locator("td.number")).to_have_text(figures)
    expect(tab.locator(".case .fate")).to_have_text(["worse", "other output", "only in A", "only in B"])
    expect(tab.locator(".case summary").first).to_contain_text("1 trial errored")
    tab.get_by_role("link", name="worse 1").click()
    tab.get_by_role("searchbox").fill("yes")
    tab.get_by_role("button", name="Filter").click()
    tab.wait_for_url(re.compile("search=yes"))
    expect(tab.locator(".case .fate")).to_have_text(["worse"])


@pytest.mark.slow
def test_a_broken_slice_shows_though_the_mean_is_level(tab, dashboard, tmp_path):
    languages = {f"q{n}": language for n, language in enumerate(["english"] * 20 + ["german", "thai"] * 8)}
    cases = [Case(id, "yes", id=id, metadata={"language": language}) for id, language in languages.items()]
    evaluators = [scorer("right", lambda output: output == "yes"), scorer("brief", lambda output: 1)]
    gate = {"slice_by": ["metadata.language"], "regression_rate": 0.3}

    def run_without(lost, **options):
        answers = {id: "no" if language == lost else "yes" for id, language in languages.items()}
        return run_of(answers, cases=cases, evaluators=evaluators, gate=gate, threshold=0.5, **options)

    before = run_without("thai", repeats=5)
    after = run_without("german", baseline=before)
    a, b = dashboard.upload(before), dashboard.upload(after)
    file = tmp_path / "report.html"
    file.write_text(render_html(after), encoding="utf-8")
    for url in (f"{dashboard.url}/runs/{b}", file.as_uri()):
        tab.goto(url)
        metrics = ["right", "↳ right, language german", "↳ right, language thai", "brief"]
        expect(tab.locator(".report td:nth-child(3)")).to_have_text(metrics)
        tab.get_by_role("searchbox").fill("thai")
        tab.get_by_role("searchbox").press("Enter")
        expect(tab.locator(".case .name small")).to_contain_text(["language thai"] * 8)
        expect(tab.locator(".case")).to_have_count(8)

    # The gate has judged B against A, but not A against B.
    for sides, fell, rose in ((f"a={a}&b={b}", "german", "thai"), (f"a={b}&b={a}", "thai", "german")):
        tab.goto(f"{dashboard.url}/compare?{sides}")
        expect(tab.locator("tr:has(.trend.worse)")).to_contain_text(re.compile(rf"{fell}\s*100.0%0.0%"))
        expect(tab.locator("tr:has(.trend.better)")).to_contain_text(re.compile(rf"{rose}\s*0.0%100.0%"))
        expect(tab.locator(".case[open] summary")).to_contain_text(f"language {fell}")
    for path in ("/", "/suites"):
        tab.goto(dashboard.url + path)
        expect(tab.locator(".grade.fail")).to_have_text(["right 77.8%"])


@pytest.mark.slow
def test_history_keeps_branches_apart_and_says_what_it_counted(tab, dashboard):
    ids = []
    for number, branch in enumerate(("main", "trial", "main")):
        stored = run_of({"flips": "no" if number % 2 else "yes"}, branch=branch, subject=str(number))
        ids.append(dashboard.upload(stored))
    regrade = run_of({"flips": "no"}, branch="main")
    regrade.source = ids[0]
    seal(regrade)
    dashboard.upload(regrade)
    tab.goto(f"{dashboard.url}/history?suite=quiz")
    expect(tab.locator(".dot")).to_have_count(3)
    expect(tab.locator(".key.series")).to_have_text(["main, last 100.0%", "trial, last 0.0%"])
    expect(tab.get_by_role("link", name="What changed")).to_have_attribute(
        "href", f"/compare?a={ids[0]}.0&b={ids[2]}.0"
    )
    expect(tab.locator(".empty h3")).to_have_text("None found in the last 3 runs")
    expect(tab.locator("h2:text('Back and forth') ~ .list b")).to_have_text("flips")

    answers = {"a-rarely": ["no", "yes", "yes", "yes"], "b-often": ["no", "yes"]}
    dashboard.upload(run_of(answers, repeats=4))
    flakiest = dashboard.get("/history", suite="quiz")["flakiest"]
    assert [(case["id"], case["rate"]) for case in flakiest] == [("b-often", 0.5), ("a-rarely", 0.25)]


@pytest.mark.slow
def test_lists_show_what_fails_and_blame_nothing_else(tab, dashboard, tmp_path):
    metrics = [scorer(f"m{number}", lambda output: 1) for number in range(3)]
    dashboard.upload(run_of({"a": "yes"}, evaluators=[*metrics, scorer("last", lambda output: 0)]))
    answers = {"s1": "yes", "s2": "yes", "s3": "yes", "s4": "yes", "s5": "no"}
    dashboard.upload(
        run([Suite(name, [Case(says, "yes")], task=lambda said: said) for name, says in answers.items()])
    )
    forged = run_of({"a": "no"}, name="forged").to_dict()
    dashboard.post("/uploads", **{**forged, "verdict": "pass"})

    def check(url):
        tab.goto(url)
        expect(tab.locator(".entry .fate")).to_have_text(["altered", "fail", "fail"])
        expect(tab.locator(".entry .grade.fail")).to_have_text(["score 0.0%", "s5 0.0%", "last 0.0%"])
        tab.goto(f"{url}/suites")
        expect(tab.locator(".item:has(.fate) b").filter(has_not_text="%")).to_have_text(
            ["forged", "quiz", "s5"]
        )
        expect(tab.locator(".item .fate")).to_have_text(["altered", "fail", "fail"])
        for suite, mark in (("s1", "pass"), ("s5", "fail"), ("forged", "error")):
            tab.goto(f"{url}/history?suite={suite}")
            expect(tab.locator("td .mark")).to_have_class(f"mark {mark}")
            expect(tab.locator(".dot.red")).to_have_count(int(mark != "pass"))

    check(dashboard.url)
    file = tmp_path / ".ai-eval" / "runs.db"
    with closing(sqlite3.connect(file)) as database, database:  # as the first release wrote its summaries
        database.execute(
            """UPDATE summaries SET summary =
            CAST(json_remove(CAST(summary AS TEXT), '$.own_verdict', '$.blamed', '$.altered') AS BLOB)"""
        )
    with closing(Store(file.parent)) as store:
        RunIndex(store).catch_up()
    check(dashboard.url)

    matrix = {"says": ["yes", "no"]}
    varied = dashboard.upload(
        run(Suite("varied", [Case("a", "yes")], task=lambda input, says: says, matrix=matrix))
    )
    tab.goto(f"{dashboard.url}/suites")
    expect(tab.locator(".item", has_text="varied").locator(".grade.fail")).to_have_text("says=no 0.0%")
    assert "<small>altered</small>" in dashboard.page("/compare", a=f"{varied}.0", b=forged["id"])


@pytest.mark.slow
def test_search_finds_any_turn_and_no_bytes_of_an_image(dashboard):
    photo = "data:image/png;base64,iVBORw0KGgo" + "tent" * 20
    cases = [Case(["Green", "Bye"], "Bye", id="early"), Case([photo, "Bye"], "Bye", id="photo")]
    suite = Suite("s", cases, task=lambda said, history: said.replace("Green", "A tent"), conversation=True)
    id = dashboard.upload(run(suite))
    found = dashboard.get(f"/runs/{id}/cases", search="tent")["cases"]["items"]
    assert [case["id"] for case in found] == ["early"]


@pytest.mark.slow
def test_trials_in_a_row_are_named_as_a_range(dashboard):
    id = dashboard.upload(run_of({"a": ["yes", "yes", "yes", "no", "yes", "yes"]}, repeats=6))
    page = dashboard.page(f"/runs/{id}", case="a")
    assert "<b>Trials 1–3, 5, 6</b>" in page and "Output of trials 1–3, 5, 6" in page


@pytest.mark.slow
def test_a_long_output_can_be_found_and_read_whole(tab, dashboard, tmp_path):
    def rows(changed):
        return {"rows": [{"id": n, "status": "ok", "seen": n == changed} for n in range(600)]}

    def answers(changed, spaced):
        return {"long": rows(changed), "spaced": spaced, "hebrew": "שלום!", "fine": {"status": "ok"}}

    evaluators = [scorer("unseen", lambda output: "True" not in str(output))]
    before = run_of(answers(None, "a b"), evaluators=evaluators)
    after = run_of(answers(300, "a\tb"), evaluators=evaluators, baseline=before)
    a, b = dashboard.upload(before), dashboard.upload(after)

    def check_whole():
        expect(tab.locator(".case[open] pre:has(ins)")).to_contain_text("unchanged lines …")
        whole = tab.locator(".case[open] .block:has(h3:has-text('Whole output')) pre")
        expect(whole).to_have_count(2)
        assert list(map(json.loads, whole.all_text_contents())) == [rows(None), rows(300)]

    def check_right_to_left():
        tab.locator("summary", has_text="hebrew").click()
        text = tab.locator("pre", has_text="שלום")
        first_letter, mark = (text.evaluate(LEFT_EDGE, index) for index in (0, 4))
        assert mark < first_letter

    tab.goto(f"{dashboard.url}/runs/{b}")
    check_right_to_left()
    tab.get_by_role("link", name="broke 1").click()
    for words in ('"status": "ok"', '"seen": true'):
        tab.get_by_role("searchbox").fill(words)
        with tab.expect_navigation():
            tab.get_by_role("button", name="Filter").click()
        expect(tab.locator(".case .name b")).to_have_text(["long"])
    tab.get_by_role("link", name="All of this case").click()
    check_whole()

    tab.goto(f"{dashboard.url}/compare?a={a}&b={b}")
    expect(tab.locator(".case:has(b:text-is('spaced')) mark")).to_have_text(["·", "→"])
    tab.get_by_role("link", name="All of this case in B").first.click()
    check_whole()

    file = tmp_path / "report.html"
    file.write_text(render_html(after), encoding="utf-8")
    tab.goto(file.as_uri())
    check_whole()
    check_right_to_left()
    tab.get_by_role("searchbox").fill("417,")
    expect(tab.locator(".case .name b")).to_have_text(["long"])


@pytest.mark.slow
def test_compare_shows_how_the_requests_differ_and_claims_no_more_than_it_knows(dashboard, project, server):
    server.answer = lambda request: "yes" if "polite" in str(request) else "no"

    def prompted(system, **options):
        task = chat("m", endpoint=server.url, prompt=f"{system}\n{{input}}")
        return run(Suite("s", [Case("question", "yes")], task=task), **options)

    unkept = dashboard.upload(prompted("Be polite."))
    project.write("ai-eval.toml", "[report]\nrequests = true")
    baseline = prompted("Be polite.", repeats=5)
    a, same = dashboard.upload(baseline), dashboard.upload(prompted("Be polite."))
    b = dashboard.upload(prompted("Be <brief>.", baseline=baseline))

    def diff(a, b):
        return dashboard.get("/comparison", a=a, b=b)["cases"]["items"][0]["request_diff"]

    assert "- Be polite.\n+ Be <brief>." in diff(a, b) and "- Be <brief>.\n+ Be polite." in diff(b, a)
    assert (diff(a, same), diff(unkept, same), diff(same, unkept)) == ("", None, None)
    page = dashboard.page("/compare", a=a, b=b)
    assert "<ins>+<bdi> Be &lt;brief&gt;." in page and ", noise" not in page
    assert "just what A did" in dashboard.page("/compare", a=a, b=same)
    assert "just what A did" not in dashboard.page("/compare", a=unkept, b=same)


@pytest.mark.slow
def test_every_trial_can_be_read_with_its_requests_steps_and_logs(tab, dashboard, project, server):
    project.write("ai-eval.toml", "[report]\nrequests = true")

    def task(question, trial):
        odd = trial.attempt % 2
        print(f"log {odd}")
        trial.step(tool="look", args={"odd": odd}, result="found " * 100 + f"end {odd}")
        messages = [
            {"role": "system", "content": "One.\nTwo."},
            {"role": "user", "content": f"{question} {odd}"},
        ]
        requests.post(f"{server.url}/chat/completions", json={"model": "m", "messages": messages}, timeout=60)
        return "yes" if odd else "no"

    result = run(Suite("s", [Case(id, "yes", id=id) for id in "ab"], task=task), repeats=3)
    file = project.write("report.html", render_html(result).encode())
    assert file.read_text().count("Two.") == 1
    for url in (f"{dashboard.url}/runs/{dashboard.upload(result)}?case=a", file.as_uri()):
        tab.goto(url)
        groups = tab.locator(".case[open] .trial")
        expect(groups.locator("summary").first).to_contain_text("score gave 1")
        groups.first.locator("summary").click()
        for text in ("One.\n  Two.\nuser: a 1", "found end 1", "log 1"):
            expect(groups.first.get_by_text(text)).to_be_visible()
        expect(groups.first.locator(".block:has(h3:text-is('Output')) pre")).to_have_text("yes")
        expect(groups.nth(1).locator("summary")).to_contain_text(re.compile("Trials? 2.*score gave 0"))

    result.report = replace(result.report, logs=False)
    assert "log 1" not in render_html(result)
