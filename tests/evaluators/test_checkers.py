"""Checkers, the built-in checks of files, and a judge of the diff."""

import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.agents import agent, checker, folder, grades, judgement, only_trial, sh

from ai_eval import Case, Suite, llm_judge, run
from ai_eval.evaluators import changes_nothing, file_contains, max_lines_changed, only_changed

pytestmark = pytest.mark.usefixtures("library")


@pytest.mark.parametrize(
    ("printed", "status", "grade", "comment"),
    [
        ("", 0, 1, "it exited with 0"),
        ("2 tests failed", 1, 0, "2 tests failed"),
        ("usage: check", 2, "error", "exited with 2"),
        ('{"grade": 1}', 127, "error", "exited with 127"),
        ('loading\n{"grade": 0.75, "comment": "3 of 4"}\n\n', 0, 0.75, "3 of 4"),
        ('\ufeff{"grade": 0.25}\r\n', 1, 0.25, "exited with 1"),
        ('{"comment": "tidy"}', 0, 1, "tidy"),
        ('{"grade": 0}', 0, "error", "disagree"),
        ('{"grade": true}', 1, "error", "disagree"),
        ('{"grade": 0}\ndone', 0, "error", "not as one last line"),
        ('{\n  "grade": 0\n}', 0, "error", "not as one last line"),
        ('{"score": 0}', 0, "error", "unknown field `score`"),
        ('{"grade": 7}', 0, "error", "last line is not like"),
        ('{"grade": null}', 0, "error", "last line is not like"),
        ('{"grade": "false"}', 0, "error", "last line is not like"),
        ('{"grade": 0.', 0, "error", "last line is not like"),
    ],
)
def test_a_checker_is_read_as_documented_or_is_an_error(printed, status, grade, comment):
    suite = Suite("s", [Case(printed)], task=str, evaluators=[checker(sh(f"cat; exit {status}"))])
    trial = only_trial(suite)
    assert grades(trial) == {"command": grade}
    assert comment in trial.scores[0].comment


def test_checkers_share_a_copy_and_change_nothing_that_is_stored():
    trial = only_trial(
        agent(
            "echo made > a",
            checker(sh("grep made a && echo built > b"), key="builds"),
            checker(sh('grep built b && test "$1" = 7', "{expected}"), key="uses"),
            only_changed(["a"]),
            cases=[Case("go", 7)],
        )
    )
    assert grades(trial) == {"builds": 1, "uses": 1, "only_changed": 1}
    assert [each.path for each in trial.work.files] == ["a"]


@pytest.mark.slow
def test_a_checkers_path_is_from_the_module_and_its_script_is_part_of_it(project):
    module = "name: s\ncommand: [sh, -c, 'cp /bin/true check']\ncases: [{input: a}]\n"
    project.write("a.eval.yaml", module + "evaluators: [{method: command, command: [./check]}]")
    project.write("check", "#!/bin/sh\nexit 1").chmod(0o755)
    assert project.run(save="main.json").code == 1
    project.write("check", "#!/bin/sh\nexit 0")
    assert project.run("--baseline", "main.json").run["edits"][0]["kind"] == "evaluator_changed"


@pytest.mark.parametrize(
    ("script", "check", "grade"),
    [
        ("printf 'A\\r\\nb' > new", file_contains("./new", value="a\nb", ignore_case=True), 1),
        ("true", file_contains("{page}", value="one"), 1),
        ("rm docs/a.md", file_contains("docs/a.md", value="one"), 0),
        ("echo three", file_contains("docs/a.md", value="three"), 0),
        ("echo x >> docs/a.md", only_changed(["docs/"]), 1),
        ("echo x >> docs/a.md", only_changed(["docs/*.md"]), 1),
        ("touch docs2", only_changed(["docs"]), 0),
        ("touch .hidden", only_changed(["{page}"]), 0),
        ("rm docs/a.md", only_changed([]), 0),
        ("chmod +x docs/a.md", only_changed([]), 0),
        ("printf 'one\\n2\\n' > docs/a.md", max_lines_changed(2), 1),
        ("printf 'one\\n2\\n' > docs/a.md", max_lines_changed(1), 0),
        ("printf '\\0\\1' > image", max_lines_changed(0), 0),
        ("true", changes_nothing(sh("sort -o docs/a.md docs/a.md")), 1),
        ("echo a >> docs/a.md", changes_nothing(sh("sort -o docs/a.md docs/a.md")), 0),
        ("true", changes_nothing(["false"]), 0),
        ("true", changes_nothing(sh("exit 2")), "error"),
    ],
)
def test_the_built_in_checks(script, check, grade):
    cases = [Case("go", metadata={"page": "docs/a.md"})]
    trial = only_trial(agent(script, check, workdir=folder({"docs/a.md": "one\ntwo\n"}), cases=cases))
    assert list(grades(trial).values()) == [grade], trial.scores


def test_a_formatter_does_not_mend_the_work_for_the_next_checker():
    suite = agent("echo bad > a", changes_nothing(sh("echo good > a")), checker(["grep", "good", "a"]))
    trial = only_trial(suite)
    assert grades(trial) == {"changes_nothing": 0, "command": 0}
    assert "-bad\n+good" in trial.scores[0].comment


def test_a_judge_of_the_diff_informs_and_is_not_asked_about_an_empty_one(server):
    server.answer = lambda _: judgement(False)
    judge = llm_judge("neat", rubric="Neat.", of="diff", model="m", endpoint=server.url, gate=False)
    cases = [Case("true", id="idle"), Case("echo edit > a", id="busy")]
    result = run(agent("sh; echo I did it all", only_changed(["a"]), judge, cases=cases))
    assert (result.verdict, [grades(each)["neat"] for each in result.suites[0].trials]) == ("pass", [0, 0])
    [request] = server.requests
    assert "+edit" in str(request) and "I did it all" not in str(request)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "é\r\n", "d"]), max_size=25).map("".join)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(LINES, LINES)
@pytest.mark.slow
def test_git_can_apply_the_diff(before, after):
    def edit(input, workdir):
        (workdir / "a").write_bytes(after.encode())

    site = folder({"a": before})
    suite = Suite("s", [Case("x")], task=edit, workdir=site, evaluators=[only_changed(["a"])])
    diff = only_trial(suite).work.diff
    subprocess.run(["git", "apply", "--allow-empty"], cwd=site, input=diff.encode(), check=True)
    assert (site / "a").read_bytes() == after.encode()
