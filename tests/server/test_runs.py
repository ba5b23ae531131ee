import json
import random
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest
from support import SAMPLES, wait_until
from support.dashboard import CAPITALS, ENCRYPTION, GEOGRAPHY, KEY, geographer, in_process, run_of, served

from ai_eval import Run, scorer
from ai_eval.integrity.sealing import find_alterations
from ai_eval.report.cases import FATES, SuiteCases
from ai_eval.report.formats import FORMATS
from ai_eval.report.view import view_of
from ai_eval.store.database import Store


@pytest.fixture
def held(server):
    """Peru is answered at once, and the rest when this is set."""
    release = threading.Event()

    def answer(request):
        if request["messages"][-1]["content"] != "Peru":
            release.wait(60)
        return geographer(request)

    def hold():
        server.answer = answer
        return release

    yield hold
    release.set()


def started(client, **options):
    id = client.post("/runs", 202, suite="geography", **options)["id"]
    wait_until(lambda: client.get(f"/runs/{id}")["trials"] == 1)
    return id


def asked(server, land):
    return sum(request["messages"][-1]["content"] == land for request in server.requests)


@pytest.mark.slow
def test_a_stored_suite_runs_and_the_command_line_sees_the_run(stocked, server, project):
    run = stocked.run(repeats=2)
    assert (run["state"], run["trials"], run["suites"][0]["means"]) == ("pass", 8, {"score": 1})
    assert {each["Authorization"] for each in server.headers} == {f"Bearer {KEY}"}
    shown = project.cli("show", run["id"], "--exit-code")
    assert shown.code == 0 and "geography" in shown.out


@pytest.mark.slow
def test_controls_and_regrades_are_listed_as_what_they_are(dashboard, project):
    project.write(
        "greet.eval.yaml",
        """
        name: greet
        command: [cat]
        cases: [{input: Hello, expected: Hello}]
        controls: [{name: good, expect: pass, output: Hello}, {name: bad, expect: fail, output: Bye}]
        """,
    )
    source = project.run().run["id"]
    assert (project.cli("--controls").code, project.cli("regrade", source).code) == (0, 0)
    assert [run["kind"] for run in dashboard.get("/runs")["items"]] == ["regrade", "controls", "run"]
    page = dashboard.page("/")
    assert [page.count(f"<b>{kind}</b>") for kind in ("regrade", "controls", "run")] == [1, 1, 0]


@pytest.mark.slow
def test_another_model_is_held_to_a_baseline_by_the_gate(stocked):
    baseline = stocked.run(repeats=5)
    run = stocked.run(model="poor", baseline=baseline["id"])
    assert run["state"] == "fail" and run["trials"] > run["planned"]
    assert "got worse in" in stocked.page(f"/runs/{run['id']}")
    worst = stocked.get(f"/runs/{run['id']}/cases", outcome="broke")["cases"]["items"][0]
    (diff,) = [block["body"] for block in worst["blocks"] if block["language"] == "diff"]
    assert diff == f"- It is {CAPITALS[worst['id']]}.\n+ Perhaps Lima."


@pytest.mark.slow
def test_a_run_that_cannot_start_says_why_and_leaves_nothing(stocked):
    assert "no stored suite 'history'" in stocked.refusal("/runs", 404, suite="history")
    assert "no run 'gone'" in stocked.refusal("/runs", 404, suite="geography", baseline="gone")
    assert "not a stored endpoint" in stocked.refusal("/runs", 422, suite="geography", endpoint="other")
    assert "repeats" in stocked.refusal("/runs", 422, suite="geography", repeats=0)
    assert stocked.get("/runs")["total"] == 0


@pytest.mark.slow
def test_a_cancelled_run_keeps_its_trials_and_resumes(stocked, server, held, project):
    release = held()
    id = started(stocked)
    assert "1 of 4 trials" in stocked.page("/") and "Cancel the run" in stocked.page(f"/runs/{id}")
    assert "not interrupted" in stocked.refusal(f"/runs/{id}/resume", 409)
    cancelled = stocked.post(f"/runs/{id}/cancel")
    assert (cancelled["state"], cancelled["trials"]) == ("interrupted", 1)
    assert "it was cancelled" in stocked.page(f"/runs/{id}")
    assert "not running" in stocked.refusal(f"/runs/{id}/cancel", 409)
    assert "did not finish" in stocked.refusal("/runs", 422, suite="geography", baseline=id)
    assert "no interrupted run" in project.cli("--resume").err
    release.set()

    stocked.store({**GEOGRAPHY, "model": "other"})
    assert "have changed" in stocked.refusal(f"/runs/{id}/resume", 422)
    stocked.store(GEOGRAPHY)
    stocked.post(f"/runs/{id}/resume", 202)
    assert stocked.ended(id)["state"] == "pass" and asked(server, "Peru") == 1


@pytest.mark.slow
def test_only_so_many_runs_go_at_once(stocked, held):
    held()
    ids = [stocked.post("/runs", 202, suite="geography")["id"] for _ in range(8)]
    assert "limit" in stocked.refusal("/runs", 409, suite="geography")
    stocked.post(f"/runs/{ids[0]}/cancel")
    stocked.post("/runs", 202, suite="geography")


@pytest.mark.parametrize("ending", ["kill", "terminate"])
@pytest.mark.slow
def test_a_restart_leaves_a_run_interrupted_and_it_resumes(stocked, server, held, project, ending):
    baseline = stocked.run()["id"]
    release = held()
    with served(project, **ENCRYPTION) as first:
        id = started(first, baseline=baseline)
        assert "not started here" in stocked.refusal(f"/runs/{id}/cancel", 409)
        getattr(first.process, ending)()
        assert first.process.wait(60) == (0 if ending == "terminate" else -9)
    release.set()
    assert stocked.get(f"/runs/{id}")["state"] == "interrupted"
    assert "Resume" in stocked.page(f"/runs/{id}")
    stocked.post(f"/runs/{id}/resume", 202)
    assert stocked.ended(id)["state"] == "pass" and asked(server, "Peru") == 2
    assert stocked.get(f"/runs/{id}/export")["baseline"]["id"] == baseline


@pytest.mark.slow
def test_the_command_line_and_the_server_write_at_once(stocked, project):
    project.module(
        """
        def task(n):
            while n == 150 and not os.path.exists("go on"):
                time.sleep(0.01)
            time.sleep(0.002)
            return "yes"
        suite = Suite(name="own", dataset=[Case(n, "yes") for n in range(300)], task=task)
        """
    )
    with project.start("--all", "-c", "1") as process:
        wait_until(lambda: stocked.get("/runs", state="unfinished")["total"])
        ours = [stocked.post("/runs", suite="geography", repeats=20)["id"] for _ in range(2)]
        assert stocked.get("/runs", suite="own")["items"][0]["state"] == "running"
        project.write("go on", "")
        ours.append(stocked.post("/runs", suite="geography", repeats=20)["id"])
        assert "warning" not in process.communicate(timeout=60)[1]
    assert [stocked.ended(id)["trials"] for id in ours] == [80, 80, 80]
    assert [(each["state"], each["trials"]) for each in stocked.get("/runs", suite="own")["items"]] == [
        ("pass", 300)
    ]


@pytest.mark.slow
def test_an_upload_comes_back_as_it_was_in_every_format(dashboard):
    run = run_of({"a": "yes", "b": "no"}, branch="main")
    id = dashboard.upload(run)
    for name, (_, render) in FORMATS.items():
        response = dashboard.request("GET", f"/api/runs/{id}/export", params={"format": name})
        assert response.content == b"".join(render(run))
        assert response.headers["Content-Disposition"].startswith("attachment")
    assert dashboard.post("/uploads", 200, **run.to_dict())["id"] == id
    assert "stored already" in dashboard.refusal("/uploads", 409, **{**run.to_dict(), "seconds": 9})
    assert "Did you mean 'junit'" in str(dashboard.get(f"/runs/{id}/export", 422, format="unit"))


@pytest.mark.slow
def test_an_upload_that_is_no_whole_run_is_refused(dashboard):
    document = run_of({"a": "yes"}).to_dict()
    suite = document["suites"][0]
    for change, cause in [
        ({"format": 99}, "Upgrade"),
        ({"id": "../x"}, "not a run document"),
        ({"finished": False}, "did not finish"),
        ({"verdict": None, "selection": {"shard": [1, 2]}}, "ai-eval merge"),
        ({"started": "0001-01-01T00:00:00+05:00"}, "year 1"),
        ({"suites": []}, "no suite"),
        ({"suites": [{**suite, "record": {"a": json.loads("[" * 300 + "]" * 300)}}]}, "nested deeper"),
        ({"suites": [{**suite, "trials": suite["trials"] * 2}]}, "twice"),
    ]:
        assert cause in dashboard.refusal("/uploads", 422, **{**document, **change})
    assert dashboard.get("/runs")["total"] == 0


@pytest.mark.slow
def test_an_altered_upload_says_so(dashboard):
    document = {**run_of({"a": "no"}).to_dict(), "verdict": "pass"}
    stripped = run_of({"a": "yes"}).to_dict()
    del stripped["suites"][0]["record"]
    honest = dashboard.upload(run_of({"a": "yes"}))
    altered = [dashboard.post("/uploads", **each)["id"] for each in (stripped, document)]
    for id in altered:
        page = dashboard.page(f"/runs/{id}")
        assert "was altered" in page and "AI eval · altered" in page and "banner pass" not in page
    for state, ids in (("pass", [honest]), ("altered", altered)):
        assert [run["id"] for run in dashboard.get("/runs", state=state)["items"]] == ids
    assert dashboard.page("/compare").count(" · altered · ") == 4


@pytest.mark.slow
def test_runs_are_listed_by_when_they_ran_and_filtered(dashboard):
    document = run_of({"a": "yes"}).to_dict()
    for day in range(27, 0, -1):
        dashboard.post(
            "/uploads", **{**document, "id": f"day-{day}", "started": f"2020-01-{day:02}T12:00:00Z"}
        )
    dashboard.post("/uploads", **{**document, "id": "east", "started": "2020-01-27T20:00:00+10:00"})
    failed = dashboard.upload(run_of({"a": "no"}, name="other", branch="Fix/It"))

    def ids(**filters):
        return [each["id"] for each in dashboard.get("/runs", **filters)["items"]]

    assert ids()[:4] == [failed, "day-27", "east", "day-26"]
    assert ids(page=2) == ["day-4", "day-3", "day-2", "day-1"] and ids(page=3) == []
    assert ids(state="fail") == ids(suite="other") == ids(search="fix/") == ids(search="c0ffee") == [failed]
    assert ids(search="%") == []


@pytest.mark.slow
def test_cases_are_filtered_and_paged_worst_first(dashboard):
    answers = {f"case-{n}": "yes" for n in range(28)} | {"wrong": "No Idea", "broken": ValueError("it fell")}
    id = dashboard.upload(run_of(answers))

    def ids(**filters):
        return [each["id"] for each in dashboard.get(f"/runs/{id}/cases", **filters)["cases"]["items"]]

    assert ids()[:3] == ["broken", "wrong", "case-0"] and len(ids()) == 25
    assert ids(page=2) == [f"case-{n}" for n in range(23, 28)]
    assert ids(outcome="failing") == ids(search="idea NO") == ids(case="wrong") == ["wrong"]
    assert ids(search="it fell") == ["broken"] and ids(suite=1) == []
    outcomes = dashboard.get(f"/runs/{id}/cases", outcome="error")["outcomes"]
    assert {each["outcome"]: each["cases"] for each in outcomes} == {"error": 1, "failing": 1, "passed": 28}


@pytest.mark.slow
def test_each_case_has_the_outcome_that_the_report_gives_it(dashboard):
    chance = random.Random(3)

    def grade(output, which):
        return {"a": 1, "b": 0, "-": None}[output[which]]

    def made(repeats, baseline=None):
        words = ["aa"] * 6 + ["ab", "ba", "bb", "--", "-a"]
        answers = {f"c{n}": chance.choices(words, k=chance.choice([1, 3])) for n in range(80)}
        evaluators = [
            scorer("x", lambda output: grade(output, 0)),
            scorer("y", lambda output: grade(output, 1)),
        ]
        return run_of(answers, evaluators=evaluators, repeats=repeats, baseline=baseline)

    run = made(2, made(5))
    told = {
        each.case.id: FATES[each.fate] for each in SuiteCases(run, run.suites[0], view_of(run)).outcomes()
    }
    assert len(set(told.values())) > 5
    found = dashboard.get(f"/runs/{dashboard.upload(run)}/cases")
    assert {each["outcome"]: each["cases"] for each in found["outcomes"]} == Counter(told.values())
    assert all(told[each["id"]] == each["outcome"] for each in found["cases"]["items"])


@pytest.mark.slow
def test_a_deleted_run_leaves_nothing_behind(stocked, tmp_path):
    kept, gone = stocked.run()["id"], stocked.run(model="poor")["id"]
    stocked.post(f"/ballots/{stocked.post('/ballots', a=kept, b=gone)['id']}/vote", choice="left")
    stocked.page(f"/runs/{gone}")
    with closing(Store(tmp_path / ".ai-eval")) as store:
        store.delete([gone, "never-stored"])
        assert store.rows("PRAGMA foreign_key_check") == []
    stocked.get(f"/runs/{gone}/cases", 404)
    stocked.post("/uploads", **{**run_of({"a": "yes"}).to_dict(), "id": gone})
    assert stocked.get(f"/runs/{gone}/cases")["cases"]["total"] == 1
    assert stocked.get("/leaderboard", suite="geography")["people"] == {"votes": 0, "groups": []}
    assert [each["run"] for each in stocked.get("/history", suite="geography")["points"]] == [kept]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.slow
def test_a_store_of_each_version_opens(project, version):
    (project.root / ".ai-eval").mkdir()
    with closing(sqlite3.connect(project.root / ".ai-eval/runs.db")) as database:
        database.executescript((SAMPLES / f"store-{version}.sql").read_text())
    with served(project, **ENCRYPTION) as client:
        points = client.get("/history", suite="geography")["points"]
        assert [each["means"] for each in points] == [{"score": 1}, {"score": 0.25}]
        project.write("run.json", json.dumps(client.get(f"/runs/{points[0]['run']}/export")))
        assert not list(find_alterations(Run.load(project.root / "run.json")))
        if version == 2:
            assert client.get("/leaderboard", suite="geography")["people"]["votes"] == 1
            assert client.get("/suites")[0]["cases"] == 4
            assert "can't reach" in client.post("/endpoints/staging/test")["message"]  # so its key was read


@pytest.mark.slow
def test_a_damaged_store_is_no_crash(tmp_path):
    (tmp_path / "runs.db").write_text("not a database " * 100)
    with in_process(tmp_path) as client:
        assert "Move it away" in client.get("/runs", 503)["problems"][0]["fix"]
        assert client.request("GET", "/").status_code == 503
