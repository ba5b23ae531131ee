import json
import re
import threading

import pytest
from playwright.sync_api import expect
from support import Response
from support.dashboard import CAPITALS, GEOGRAPHY, KEY, TOKEN, geographer, in_process, run_of

from ai_eval import Case, Score, scorer

HOSTILE = (
    "<img src=x onerror='window.attacked=1'>\"></pre></textarea></option></title>"
    "<script>window.attacked=1</script>{{ 7 * 7 }} {id} \u202e\x1b[31m"
)
FAULTS = """() => [
  document.documentElement.scrollWidth > innerWidth && "it is wider than the screen",
  document.querySelectorAll("h1").length !== 1 && "it has no single heading",
  [...document.querySelectorAll("input:not([type=hidden]), select, textarea")].some(
    (each) => !each.labels.length && !each.ariaLabel) && "a field has no label",
  (window.attacked || document.querySelector("main :is(img, script)")) && "text became markup",
  /[\\u202e\\u001b]/.test(document.body.textContent) && "a control character got through",
].filter(Boolean)"""
expect.set_options(timeout=30_000)


@pytest.fixture
def tab(browser):
    """No page may ask another site for anything, breach its policy, or raise."""
    page, complaints = browser.new_page(), []
    page.on("request", lambda each: each.url.startswith("http://127.0.0.1:") or complaints.append(each.url))
    page.on(
        "console", lambda each: re.search(r"status of 4(01|22)", each.text) or complaints.append(each.text)
    )
    page.on("pageerror", lambda error: complaints.append(str(error)))
    yield page
    page.close()
    assert complaints == []


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def follow(tab, name):
    tab.get_by_role("link", name=name, exact=True).first.click()


@pytest.mark.slow
def test_from_an_empty_dashboard_to_a_leaderboard(tab, dashboard, server, project):
    server.answer = geographer
    tab.goto(dashboard.url)
    follow(tab, "Add an endpoint")
    tab.get_by_label("Name").fill("staging")
    tab.get_by_label("Base URL").fill(server.url)
    tab.get_by_label("API key").fill(KEY)
    press(tab, "Save")
    expect(tab.get_by_text("key stored")).to_be_visible()
    press(tab, "Test staging")
    expect(tab.get_by_role("alert")).to_contain_text("HTTP 501")  # the stand-in lists no models

    follow(tab, "Suites")
    tab.get_by_label("Or its text").fill("name: geography\ntreshold: 1")
    press(tab, "Import")
    expect(tab.get_by_role("alert")).to_contain_text("suite.eval.yaml:2")
    file = project.write("geo.eval.json", "\ufeff" + json.dumps(GEOGRAPHY))
    tab.get_by_label("A YAML, TOML or JSON module").set_input_files(file)
    expect(tab.get_by_label("Or its text")).to_have_value(json.dumps(GEOGRAPHY))
    press(tab, "Import")

    tab.get_by_label("Trials a case").fill("5")
    press(tab, "Start the run")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("passed")
    follow(tab, "Run against this")
    tab.get_by_role("textbox", name="Model").fill("poor")
    press(tab, "Start the run")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("got worse in geography")
    expect(tab.locator(".case[open] ins")).to_have_text("+ Perhaps Lima.")
    tab.get_by_text("Export", exact=True).click()
    with tab.expect_download() as download:
        tab.get_by_role("link", name="junit").click()
    assert b"<testsuite" in download.value.path().read_bytes()

    follow(tab, "Compare with the baseline")
    expect(tab.get_by_role("row", name="score")).to_contain_text(re.compile(r"100.0%\s*25.0%"))
    expect(tab.locator(".case[open] .columns pre").first).to_have_text("It is Nairobi.")
    follow(tab, "other output 1")
    expect(tab.locator(".case summary b").first).to_have_text("Peru")

    follow(tab, "Vote")
    for voted in range(len(CAPITALS)):
        expect(tab.get_by_text(f"{voted} of 4 cases")).to_be_visible()
        tab.wait_for_load_state()
        is_left = "It is" in tab.get_by_label("Left output").inner_text()
        tab.keyboard.press("1" if is_left else "3")
    expect(tab.get_by_text("Every case on which these two differ has a vote")).to_be_visible()
    expect(tab.get_by_label("Your last vote")).to_contain_text("left" if is_left else "right")
    follow(tab, "Leaderboard")
    expect(tab.locator(".rank")).to_contain_text(["4 won · 0 tied · 0 lost", "0 won · 0 tied · 4 lost"])
    expect(tab.locator(".rank").first).to_contain_text(dashboard.get("/runs")["items"][1]["id"])


@pytest.mark.slow
def test_a_run_is_followed_live_cancelled_and_resumed(tab, stocked, server):
    turns = threading.Semaphore(0)
    server.answer = lambda request: turns.acquire(timeout=60) and geographer(request)
    id = stocked.post("/runs", suite="geography")["id"]
    tab.goto(stocked.url)
    expect(tab.get_by_text("0 of 4 trials")).to_be_visible()
    turns.release(2)
    expect(tab.get_by_text("2 of 4 trials")).to_be_visible()
    follow(tab, "geography")
    press(tab, "Cancel the run")
    expect(tab.get_by_text("AI eval · interrupted")).to_be_visible()
    tab.wait_for_load_state()
    server.answer = lambda request: Response(503, {"error": {"message": "Down"}})
    turns.release(10)
    press(tab, "Resume")
    expect(tab.get_by_text("AI eval · running")).to_be_visible()
    expect(tab.get_by_text("is down; its calls have waited")).to_be_visible()
    server.answer = geographer
    expect(tab.get_by_text("AI eval · pass")).to_be_visible()
    assert tab.url.endswith(id)


@pytest.mark.slow
def test_a_keyboard_signs_in_and_reads_an_uploaded_run(tab, tmp_path, library):
    run_of({"first": "yes", "second": "oh yes"}).save(tmp_path / "run.json")
    with in_process(tmp_path / "data", EVAL_TOKEN=TOKEN) as client:
        tab.goto(client.url)
        expect(tab.get_by_label("Token")).to_be_focused()
        tab.keyboard.type("wrong\n")
        expect(tab.get_by_role("alert")).to_contain_text("not this server's token")
        tab.get_by_label("Token").fill(TOKEN)
        tab.keyboard.press("Enter")
        tab.get_by_label("A file that").set_input_files(tmp_path / "run.json")
        tab.get_by_role("button", name="Upload", exact=True).press("Enter")
        tab.wait_for_url(re.compile("/runs/"))
        tab.keyboard.type("/oh\n")
        expect(tab.get_by_text("1 case, worst first")).to_be_visible()
        for _ in range(20):
            if not tab.locator(".case > summary:focus").count():
                tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")
        expect(tab.get_by_text("oh yes")).to_be_visible()


@pytest.mark.slow
def test_an_agents_steps_and_diffs_are_drawn(tab, dashboard, project):
    project.write("site/notes.txt", "milk\n")
    project.module(
        """
        def agent(item, trial, workdir, ending):
            trial.step(tool="append", args={"line": item})
            (workdir / "notes.txt").write_text("milk\\n" + item + ending + "\\n")
            return "done"
        matrix = {"ending": [".", "!"]}
        suite = Suite(name="list", dataset=[Case("eggs", "never")], task=agent, workdir="site", matrix=matrix)
        """
    )
    result = project.run()
    assert result.code == 1, result.err
    id = result.run["id"]
    for path, sides in ((f"/runs/{id}", 1), (f"/compare?a={id}.0&b={id}.1", 2)):
        tab.goto(dashboard.url + path)
        expect(tab.locator(".case[open] ins", has_text="eggs")).to_have_count(sides)
        expect(tab.locator(".case[open] .block", has_text="Steps")).to_contain_text(["append"] * sides)
    expect(tab.get_by_role("link", name="other output 1")).to_be_visible()
    follow(tab, "Vote")
    expect(tab.locator(".outputs ins", has_text="eggs")).to_have_count(2)


@pytest.mark.slow
def test_every_page_fits_a_phone_and_keeps_text_as_text_empty_or_full(tab, dashboard):
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.emulate_media(color_scheme="dark")

    def check(*paths):
        for path in paths:
            assert tab.goto(dashboard.url + path).ok
            tab.evaluate("document.querySelectorAll('.case').forEach((each) => each.open = true)")
            assert tab.evaluate(FAULTS) == [], path

    always = ("/", "/suites", "/start", "/compare", "/votes", "/settings", "/api")
    check(*always)
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 24)"

    def hostile(*answers):
        options = {
            "cases": [Case("a", HOSTILE, id=HOSTILE, label=HOSTILE), Case("b", "yes")],
            "evaluators": [scorer(HOSTILE, lambda output: Score("", output == HOSTILE, comment=HOSTILE))],
            "matrix": {"tone": {HOSTILE: 1, "x" * 90: 2}},
        }
        run = run_of(
            {"a": list(answers), "b": OSError(HOSTILE)}, name=HOSTILE, branch=HOSTILE, repeats=2, **options
        )
        return dashboard.upload(run)

    a, b = hostile(HOSTILE), hostile(HOSTILE + " too", HOSTILE)
    dashboard.post("/endpoints", name="x" * 64, base_url="http://127.0.0.1:9/<script>" + "x" * 200)
    dashboard.store({**GEOGRAPHY, "name": HOSTILE, "model": HOSTILE})
    ballot = dashboard.post("/ballots", a=a, b=b)["id"]
    dashboard.post(f"/ballots/{ballot}/vote", choice="left")
    check(*always, f"/runs/{b}", f"/compare?a={a}&b={b}", f"/vote?a={a}&b={b}&last={ballot}")
    expect(tab.get_by_label("Left output")).to_contain_text("<script>window.attacked=1</script>{{ 7 * 7 }}")
    tab.goto(dashboard.url + "/suites")
    check(tab.get_by_role("link", name="History").get_attribute("href"))
    expect(tab.get_by_text("both passed and failed in 1 run")).to_have_count(2)

    tab.goto(dashboard.url + "/suites")
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.get_by_role("button", name="Remove").click()
    expect(tab.get_by_text("From a project")).to_be_visible()
