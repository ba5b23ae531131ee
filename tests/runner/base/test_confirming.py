"""`confirm_on_base`, with real commits, processes and a model on loopback."""

import itertools
import json
import re

import pytest
from support import Fails, Says, last_text
from support.drift import Repository, app, breaking, drift, files, module

pytestmark = pytest.mark.slow

CONFIRMING = files()["ai-eval.toml"]


def assert_not_excused(result, why):
    assert result.code == 1, result.out + result.err
    assert "drifted" not in result.suite
    assert why in result.markdown


def test_drift_is_named_and_a_break_beside_it_stays_red(project, server):
    repository = Repository(project, server, folder="services/app")
    repository.start_with(files())
    repository.write({"app.py": app() + "# A harmless edit.\n"})
    green = repository.check()
    assert green.code == 0 and "on_base" not in green.suite, "a green run costs nothing"

    drift(server, 1, 2)
    before = repository.state()
    calls = len(server.requests)
    result = repository.check()
    assert (result.code, result.suite["drifted"], result.suite["regressed"]) == (0, ["n1", "n2"], [])
    assert "drifted" in result.markdown.splitlines()[0] and "drift, not this change" in result.markdown
    on_base = len(result.suite["on_base"]["trials"])
    assert len(server.requests) - calls == len(result.trials) + on_base
    assert f"{on_base} trials to check for drift ({on_base} model calls" in result.markdown
    assert repository.state() == before
    assert project.cli("verify", "run.json").code == 0
    assert "drift, not this change" in " ".join(project.cli("show", "latest").out.split())
    document = result.run
    document["suites"][0]["on_base"]["trials"][0]["scores"][0]["grade"] = 0.5
    project.write("run.json", json.dumps(document))
    assert project.cli("verify", "run.json").code == 1

    repository.write({"app.py": breaking(7)})
    result = repository.check()
    assert (result.code, result.suite["drifted"], result.suite["regressed"]) == (1, ["n1", "n2"], ["n7"])
    assert result.markdown.count("<summary>❌") == 1, "only the broken case is marked as a failure"
    [remark] = [line for line in result.markdown.splitlines() if "base commit" in line]
    assert "2 cases do worse" in remark and "For what is still red, it shows no drift" in remark
    assert "on the baseline's code (the base commit" in remark
    assert result.markdown.index("<summary>❌") < result.markdown.index(remark)
    assert re.search(r"n7: 5 of 5 .* here, (\d+) of \1 on the baseline's code now", result.markdown)


def test_a_drifted_cost_is_excused_beside_a_changed_evaluator(repository, server):
    def suite(method):
        return {"s.eval.yaml": module(extra=f"evaluators: [{{method: {method}, key: right}}]\n")}

    repository.start_with(
        files(**{"ai-eval.toml": CONFIRMING + "max_cost_rise = 0.25\n"}, **suite("exact_match"))
    )
    server.answer = lambda _: Says("ok", output=30)
    repository.write(suite("contains"))
    result = repository.check()
    assert result.code == 0 and result.suite["cost"]["drifted"]


def test_a_missed_threshold_is_excused_only_as_far_as_drift_explains_it(repository, server):
    config = CONFIRMING + "regression_rate = 0.5\n"
    repository.start_with(files(**{"ai-eval.toml": config, "s.eval.yaml": module(threshold=0.9)}))
    drift(server, 1, 2)
    result = repository.check()
    [metric] = result.metrics.values()
    assert result.code == 0 and metric["under"] and metric["drift"]["explains_miss"]

    new_and_failing = "".join(f"  - {{id: x{n}, input: bad {n}, expected: ok}}\n" for n in range(3))
    repository.write({"s.eval.yaml": module(threshold=0.9) + new_and_failing})
    assert repository.check().code == 1


def test_a_flaky_base_excuses_nothing(repository, server):
    repository.start_with(files())
    calls = itertools.count()
    server.answer = lambda request: {"bad 3": "wrong", "3": "wrong" if next(calls) % 3 else "ok"}.get(
        last_text(request), "ok"
    )
    repository.write({"app.py": app("ask('bad 3' if question == '3' else question)")})
    assert_not_excused(repository.check(), "shows no drift that explains it")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "openai==1\n"),
        ("pyproject.toml", "[project]\ndependencies = ['openai==1']\n"),
        (".github/workflows/evals.yml", "on: push\n"),
        ("scripts/start.sh", "export MODEL=worse\n"),
    ],
)
def test_a_change_that_both_sides_share_excuses_nothing(repository, server, name, text):
    repository.start_with(files())
    drift(server, 1)
    repository.write({name: text})
    assert_not_excused(repository.check(), f"`{name}` changed")


def test_an_endpoint_under_test_or_a_flag_excuses_nothing(repository, server):
    repository.start_with(files())
    drift(server, 1)
    repository.write({"ai-eval.toml": CONFIRMING + f"[recording]\nlive = ['{server.origin}']\n"})
    assert_not_excused(repository.check(), "names an endpoint under test")

    body = {"model": "small", "messages": [{"role": "user", "content": "{input}"}]}
    http = {"url": f"{server.url}/chat/completions", "body": body, "path": "choices[0].message.content"}
    drift(server)
    repository.start_with(
        files(**{"s.eval.yaml": module().replace("task: app:answer", f"http: {json.dumps(http)}")})
    )
    drift(server, 1)
    assert_not_excused(repository.check(), "both sides would call the same one")

    drift(server)
    chat = module().replace("task: app:answer", f"model: small\nendpoint: {server.url}")
    repository.start_with(files(**{"s.eval.yaml": chat}))
    drift(server, 1)
    assert_not_excused(repository.check("--model", "worse"), "would change the base too")


def test_a_service_on_this_machine_excuses_nothing(repository, server):
    own_service = (
        app()
        .replace('"/chat/completions"', '"/answer"')
        .replace('["choices"][0]["message"]["content"]', '["text"]')
    )
    server.answer = lambda request: {"text": "ok"}
    repository.start_with(files(**{"app.py": own_service}))
    server.answer = lambda request: {"text": "wrong" if last_text(request) == "1" else "ok"}
    assert_not_excused(repository.check(), "both sides may test one service")


def test_the_base_does_not_inherit_what_the_change_does_to_the_environment(repository):
    reads_variable = app("ask(os.environ.get('PREFIX', '') + question)")
    repository.start_with(files(**{"app.py": reads_variable}))
    repository.write({"app.py": reads_variable + "os.environ['PREFIX'] = 'bad '\n"})
    assert_not_excused(repository.check(), "shows no drift that explains it")

    repository.write({"app.py": reads_variable})
    assert_not_excused(repository.check(PREFIX="bad "), "a variable or a file outside git has changed")


def test_the_base_may_not_read_the_working_tree(repository):
    prompt = repository.project.root / "ignored.txt"
    prompt.write_text("")
    repository.start_with(files(**{"app.py": app(f"ask(question)[len(open({str(prompt)!r}).read()) :]")}))
    prompt.write_text("!")
    assert_not_excused(repository.check(), "used a file of the working tree")


def test_a_base_that_lacks_an_ignored_file_excuses_nothing(repository):
    needs_index = app(
        "ask(question)[: -1 if not os.path.exists('ignored.index') or question == '99' else None]"
    )
    repository.write({"ignored.index": ""})
    repository.start_with(files(**{"app.py": needs_index}))
    repository.write({"app.py": needs_index.replace("99", "1")})
    assert_not_excused(repository.check(), "the base fails cases that pass here")


@pytest.mark.parametrize(
    ("trouble", "why"),
    [
        ("raise ImportError('no index')", "the base can't run here"),
        ("os.kill(os.getpid(), 9)", "ended before it had answered"),
        ("ask = lambda text: 1 / 0", "most of the base's trials errored"),
        ("ask = lambda text: 'the fallback'", "got no reply from a model"),
    ],
)
def test_a_base_that_does_not_work_excuses_nothing(repository, trouble, why):
    repository.write({"ignored.index": ""})
    only_here = f"if not os.path.exists('ignored.index'): {trouble}\n"
    repository.start_with(files(**{"app.py": app() + only_here}))
    repository.write({"app.py": breaking(1)})
    assert_not_excused(repository.check(), why)
    assert list(repository.temporary.iterdir()) == []


def test_a_base_whose_calls_are_refused_excuses_nothing(repository, server):
    repository.start_with(files())
    repository.write({"app.py": app("ask('new ' + question)[: -1 if question == '1' else None]")})
    server.answer = lambda request: "ok" if "new" in last_text(request) else Fails(400, "no")
    assert_not_excused(repository.check(), "errored")


def test_the_base_reads_its_own_config_and_evals(repository, server):
    chat = module().replace("task: app:answer", "model: small\nendpoint: own")
    config = CONFIRMING + f"[endpoints.own]\nbase_url = '{server.url}'\n"
    repository.start_with(files(**{"ai-eval.toml": config, "s.eval.yaml": chat}))
    server.answer = lambda request: "wrong" if "worse" in server.paths[-1] + request["model"] else "ok"
    repository.write({"s.eval.yaml": chat.replace("small", "worse")})
    assert_not_excused(repository.check("--concurrency", 1), "shows no drift that explains it")
    repository.write({"s.eval.yaml": chat, "ai-eval.toml": config.replace("/v1", "/worse/v1")})
    assert_not_excused(repository.check("--concurrency", 1), "shows no drift that explains it")


def test_a_changed_evaluator_excuses_nothing(repository, server):
    repository.start_with(files(**{"s.eval.yaml": module(extra="evaluators: [{method: contains}]\n")}))
    drift(server, 1)
    stricter = "evaluators: [{method: contains, value: o}]\n"
    server.answer = lambda request: "bad" if last_text(request) == "1" else "ok"
    repository.write({"s.eval.yaml": module(extra=stricter)})
    assert_not_excused(repository.check(), "grades them in another way")


def test_a_break_in_reused_replies_is_not_drift(repository, server):
    repository.start_with(files())
    drift(server, 1)
    repository.write({"app.py": breaking(1)})
    result = repository.check("--reuse")
    assert (result.code, result.suite["regressed"]) == (1, ["n1"]) and "on_base" not in result.suite

    repository.write({"app.py": app("ask('Please: ' + question)")})
    result = repository.check("--reuse")
    assert (result.code, result.suite["drifted"]) == (0, ["n1"]), "the base is live, though this run reuses"


def test_a_baseline_of_uncommitted_edits_has_no_base(repository):
    repository.commit(files(**{"app.py": breaking(1)}))
    repository.write({"app.py": app()})
    (repository.outside / "baseline.json").write_text(json.dumps(repository.run("--repeats", 5).run))
    repository.write({"app.py": breaking(1)})
    assert_not_excused(repository.check(), "uncommitted edits")


def test_the_base_counts_toward_max_cost_and_a_resumed_run_goes_on(repository, server):
    prices = "[prices]\nsmall = {input = 1e6, output = 0}\n"
    repository.start_with(files(**{"ai-eval.toml": CONFIRMING + prices}))
    server.answer = lambda request: Says(
        "wrong" if last_text(request) == "1" else "ok", input=1, model="small"
    )
    whole = repository.check()
    limit = len(whole.trials) + 4
    calls = len(server.requests)
    stopped = repository.check("--max-cost", limit, "--concurrency", 1)
    assert stopped.run["verdict"] == "error" and len(server.requests) - calls == limit
    resumed = repository.check("--resume")
    assert (resumed.code, resumed.suite["drifted"]) == (0, ["n1"])
    assert len(server.requests) - calls == len(whole.trials) + len(whole.suite["on_base"]["trials"])


def test_joined_shards_are_confirmed_and_a_renamed_case_is_found(repository, server):
    repository.start_with(files())
    drift(server, 1)
    repository.write({"s.eval.yaml": module().replace("id: n1,", "id: first,")})
    shards = [repository.outside / f"{number}.json" for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        shard.write_text(json.dumps(repository.run("--shard", f"{number}/2").run))
    baseline = repository.outside / "baseline.json"
    joined = repository.project.cli(
        "merge", *shards, "--baseline", baseline, "--json", "run.json", env=repository.env
    )
    assert joined.code == 0
    assert json.loads((repository.project.root / "run.json").read_text())["suites"][0]["drifted"] == ["first"]


def test_where_it_is_off_the_report_names_it(repository, server):
    repository.start_with(files(**{"ai-eval.toml": ""}))
    assert "confirm_on_base" not in repository.check().markdown
    drift(server, 1)
    assert_not_excused(repository.check(), "`confirm_on_base = true` under `[gate]`")

    repository.write({"app.py": app("1 / 0 if question == '2' else 'ok'")})
    repository.write({"ai-eval.toml": "[gate]\nmax_errors = 99\n"})
    crashing = repository.check()
    assert crashing.code == 1 and "confirm_on_base" not in crashing.markdown


@pytest.mark.parametrize("why", ["changed request", "no commit", "just measured", "missed before"])
def test_the_setting_is_not_named_where_it_could_not_have_helped(repository, server, why):
    drift(server, *[0] * (why == "missed before"))
    repository.start_with(files(**{"ai-eval.toml": "[report]\nrequests = true\n"}))
    repository.write({"app.py": breaking(1)})
    if why == "changed request":
        repository.write({"app.py": app("ask('bad ' + question)")})
    elif why == "no commit":
        baseline = repository.outside / "baseline.json"
        baseline.write_text(json.dumps(json.loads(baseline.read_text()) | {"origin": {}}))
    elif why == "missed before":
        repository.write({"app.py": app(), "s.eval.yaml": module(threshold=1)})
    result = repository.run("--against", "main") if why == "just measured" else repository.check()
    assert result.code == 1 and "confirm_on_base" not in result.markdown
