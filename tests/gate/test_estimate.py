"""`--plan` with a baseline: real runs fall between its least and its worst."""

import json
import re
import zlib

import pytest
from support import Says, last_text

pytestmark = pytest.mark.slow
MODULE = "name: s\nmodel: small\nthreshold: 0.7\ncases:\n" + "".join(
    f"  - {{id: n{number}, input: '{number}', expected: ok}}\n" for number in range(20)
)


def model(server, is_wrong):
    def answer(request):
        number = int(last_text(request))
        return Says("no" if is_wrong(number) else "ok", input=100, output=100 * (number + 1))

    server.answer = answer


@pytest.fixture
def plan(project, server):
    project.write("s.eval.yaml", MODULE)
    project.write("ai-eval.toml", "[prices]\nsmall = {input = 100, output = 100}\n")
    model(server, lambda _: False)
    baseline = project.run("--repeats", 5, env=server.environ).run
    for trial in baseline["suites"][0]["trials"]:
        trial["seconds"] = 2
    project.write("main.json", json.dumps(baseline))
    server.requests.clear()
    return lambda *flags: project.cli("--plan", "--baseline", "main.json", *flags).out


def test_real_runs_fall_between_the_least_and_the_worst(project, server, plan):
    text = plan()
    assert "Least: 20 live trials, 20 model calls, $2.30, 8.0 s" in text and not server.requests
    calls, dollars = re.search(r"Worst: .*?, (\d+) model calls, \$([\d.]+), 2 min", text).groups()
    made = []
    for is_wrong in (
        lambda _: False,
        lambda number: number == 19,
        lambda _: True,
        lambda _: zlib.crc32(b"%d" % len(server.requests)) % 10 < 2,
    ):
        server.requests.clear()
        model(server, is_wrong)
        result = project.run("--baseline", "main.json", env=server.environ)
        assert 20 <= len(server.requests) <= int(calls)
        assert 2.3 - 1e-9 <= sum(trial["usage"]["cost"] for trial in result.trials) <= float(dollars)
        made.append(len(server.requests))
    assert min(made) == 20 and max(made) > int(calls) / 10


def test_the_estimate_follows_the_flags_and_names_what_it_leaves_out(project, plan):
    assert "Least: 0 live trials, 0 model calls, $0.00" in plan("--reuse")
    assert "Least: 20 live trials" in plan("--reuse", "--refresh-days", 0)
    assert "Worst: 40 live trials, 40 model calls, $4.60" in plan("--no-recheck", "--repeats", 2)
    project.write("new.eval.yaml", MODULE.replace("name: s", "name: new"))
    assert "Not estimated, as the baseline lacks them: new." in plan()
    assert "Least" not in project.cli("--plan").out


def test_the_trials_of_a_critical_case_are_counted(project, server):
    project.write("s.eval.yaml", "name: s\nmodel: small\ncases: [{input: '1', expected: ok, tags: [safety]}]")
    project.write("ai-eval.toml", "[gate]\ncritical_tags = ['safety']\n")
    model(server, lambda _: False)
    project.write("main.json", json.dumps(project.run("--repeats", 5, env=server.environ).run))
    text = project.cli("--plan", "--baseline", "main.json").out
    assert "Least: 8 live trials" in text
    assert int(re.search(r"Worst: (\d+) live", text)[1]) >= 48
    assert len(project.run("--baseline", "main.json", env=server.environ).trials) == 8
    assert "Least: 0 live trials" in project.cli("--plan", "--baseline", "main.json", "--reuse").out
    assert "Least: 1 live trial" in project.cli("--plan", "--baseline", "main.json", "--no-recheck").out
