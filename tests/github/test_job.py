"""One job at a time, through the Action's own scripts."""

import math
import signal
import subprocess
import time
from collections import Counter

import pytest
from support import as_github_renders
from support.github.job import MODULE, Steps, program, project, run_job, run_pull
from support.github.stand_in import Fault
from support.github.world import BASE_ENVIRONMENT, git

pytestmark = pytest.mark.slow


def attempts(job):
    return Counter(trial["case"] for trial in job.document["suites"][0]["trials"])


def test_a_module_that_cannot_load_replaces_a_green_comment(world):
    number = world.open_pull(project("app/"))
    assert run_job(world, world.on_pull(number), working_directory="app").result == (0, "pass")
    broken = {f"app/{MODULE}": project()[MODULE].replace("threshold", "treshold")}
    job = run_job(world, world.push_to_pull(number, broken), working_directory="app", fail="false")
    assert (job.result, job.outputs["run-file"]) == ((2, "error"), "")
    [comment] = world.comments(number)
    assert "treshold" in comment and "✅" not in comment and "treshold" in job.summary
    assert job.commands[0].startswith(f"::error file=app/{MODULE},line=3,")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"threshold": "80"}, "--threshold"),
        ({"selectors": "doubling\nnothing-*"}, "nothing-*"),
        ({"baseline_file": "missing.json"}, "missing.json"),
        ({"require_baseline": "true"}, "and one is required"),
        ({"shard": "join"}, "no shards to join"),
        ({"private": "yes"}, "The input private must be true or false"),
        ({"selectors": "--list"}, "The input selectors takes paths"),
        ({"working_directory": "ap"}, "The input working-directory names no folder"),
    ],
    ids=str,
)
def test_a_run_that_cannot_start_says_why_in_the_comment(world, inputs, words):
    job, comment = run_pull(world, project(), **inputs)
    assert job.result == (2, "error")
    assert words in as_github_renders(comment) and words in job.log


def test_project_code_that_ends_the_process_with_0_is_not_green(world):
    job, comment = run_pull(world, project() | {"doubler.py": "import os\ndef answer(question): os._exit(0)"})
    assert job.result == (2, "error")
    assert "ended without a result" in job.summary and "ended without a result" in comment


def test_fail_false_keeps_the_verdict_and_passes_the_job(world, recorded):
    job, comment = run_pull(world, program(1), fail="false")
    assert job.result == (0, "fail")
    assert "❌" in comment


def test_a_pull_request_that_turns_off_fail_in_the_config_is_told_on(world, recorded):
    job, comment = run_pull(world, program(1) | {"ai-eval.toml": "fail = false"})
    assert job.result == (0, "fail")
    assert "❌" in comment and "`fail` went from true to false" in comment


def test_main_records_baseline_repeats_and_a_pull_request_rechecks_before_it_blames(world):
    world.commit(project() | {"ai-eval.toml": "[gate]\nbaseline_repeats = 7"})
    assert set(attempts(run_job(world, world.on_branch())).values()) == {7}
    assert set(attempts(run_pull(world)[0]).values()) == {1}
    fails_once = program()["doubler.py"].replace("(question)", "(question, trial)")
    job, comment = run_pull(
        world, {"doubler.py": fails_once.replace("number in ()", "(number, trial.attempt) == (4, 1)")}
    )
    assert job.result == (0, "pass")
    assert attempts(job)["n4"] > 1 and job.document["suites"][0]["regressed"] == []
    assert "(noise)" in comment and "recheck" in comment


def test_suites_that_were_not_selected_are_not_removed(world):
    world.commit(project() | {"evals/other.eval.yaml": project()[MODULE].replace("doubling", "other")})
    run_job(world, world.on_branch())
    job, comment = run_pull(world, selectors="doubling")
    assert job.result == (0, "pass")
    assert "Against" in comment and "other" not in comment


def test_jobs_that_finish_together_keep_a_comment_each(world):
    trigger = world.on_pull(world.open_pull(project()))
    started = [Steps(world, trigger, name=name) for name in ("north", "south")]
    assert len({steps.finish().outputs["artifact-name"] for steps in started}) == 2
    assert sorted("north" in comment for comment in world.comments(1)) == [False, True]


def test_a_slow_job_of_an_older_commit_leaves_the_newer_comment(world, recorded):
    older = world.on_pull(world.open_pull())
    run_job(world, world.push_to_pull(1, program(1)))
    assert "stays as it is" in run_job(world, older).log
    [comment] = world.comments(1)
    assert "❌" in comment


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        (program(*range(6)), "fail"),
        ({"doubler.py": "def answer(question): raise KeyError(question)"}, "error"),
    ],
    ids=["threshold", "errors"],
)
def test_the_label_excuses_neither_a_threshold_nor_errors(world, recorded, files, verdict):
    number = world.open_pull(files)
    assert run_job(world, world.label(number)).result == (1, verdict)
    assert "add the label" not in world.comments(number)[0]


def test_a_renamed_module_loses_the_comparison_until_that_is_accepted(world, recorded):
    world.commit({"evals/other.eval.yaml": project()[MODULE].replace("doubling", "other")}, "rename")
    git(world.origin, "mv", MODULE, "evals/doubling.yaml")
    job = run_job(world, world.on_pull(world.open_pull(branch="rename")))
    assert job.result == (1, "fail")
    assert "add the label" in world.comments(1)[0]
    assert run_job(world, world.label(1)).result == (0, "pass")


def test_a_failed_lookup_is_red_but_main_can_still_record(world, recorded):
    world.api.faults.append(Fault("artifacts$", 503, times=math.inf))
    job, comment = run_pull(world, fail="false")
    assert job.result == (2, "error")
    assert "could not be looked up" in comment
    job = run_job(world, world.on_branch("workflow_dispatch"), require_baseline="true")
    assert (job.result, job.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert "not compared with the previous one" in job.summary


def test_a_baseline_file_needs_no_api(world, recorded):
    world.api.traffic.clear()
    world.api.faults.append(Fault("", 503, times=math.inf))
    job, _ = run_pull(world, program(1), baseline_file=recorded.outputs["run-file"])
    assert job.result == (1, "fail")
    assert not [each for each in world.api.traffic if "artifacts" in each.path]
    assert any("The comment could not be written" in command for command in job.commands)


def test_a_scheduled_run_shows_drift_and_stays_green(world):
    drifting = "import os\ndef answer(q): n = int(q.split()[1]); return '?' if n < int(os.environ['DRIFT']) "
    world.commit(project() | {"doubler.py": drifting + "else f'It is {2 * n}.'"})
    run_job(world, world.on_branch(), {"DRIFT": "0"})
    trigger = world.on_branch("schedule")
    trigger.payload = {"schedule": "23 4 * * 1"}
    job = run_job(world, trigger, {"DRIFT": "1"})
    assert (job.result, job.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert job.document["suites"][0]["regressed"] == ["n0"]
    assert "broke" in job.summary and job.commands[0].startswith("::warning file=")


def test_only_a_baseline_branch_is_excused_a_regression(world, recorded):
    world.commit(program(1), "release/2")
    job = run_job(world, world.on_branch(branch="release/2"))
    assert (job.result, job.outputs["artifact-name"]) == ((1, "fail"), "ai-eval-baseline")
    assert "baseline-branch" in job.summary
    assert run_job(world, world.on_pull(world.open_pull(base="release/2"))).result == (0, "pass")
    world.commit(program(1, 2), "release/2")
    job = run_job(world, world.on_branch(branch="release/2"), baseline_branch="main release/*")
    assert job.result == (0, "pass")


def test_a_main_whose_trials_error_records_no_baseline(world):
    world.commit(project() | {"doubler.py": "def answer(question): raise KeyError('no key')"})
    job = run_job(world, world.on_branch())
    assert (job.result, job.outputs["artifact-name"]) == ((1, "error"), "ai-eval-run")
    assert "not kept as a baseline: most of its trials errored" in job.summary


@pytest.mark.parametrize("cancel", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_main_records_no_baseline(world, tmp_path, cancel):
    started = tmp_path / "started"
    stuck = f"import time\ndef answer(question): open({str(started)!r}, 'w').close(); time.sleep(60)"
    world.commit(project() | {"doubler.py": stuck})
    steps = Steps(world, world.on_branch(), fresh=True)
    while not started.exists() and steps.process.poll() is None:
        time.sleep(0.02)
    steps.process.send_signal(cancel)
    job = steps.finish()
    assert (job.result, job.outputs["artifact-name"]) == ((130, "error"), "ai-eval-run")
    assert "✅" not in job.summary


def test_pull_request_target_is_refused_before_any_code_loads(world, tmp_path):
    trigger = world.on_pull(world.open_pull({"a.eval.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}))
    trigger.event = "pull_request_target"
    assert run_job(world, trigger).result == (2, "error")
    assert "pull_request_target" in world.comments(1)[0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("flag", ["--check", "--list"])
def test_flags_that_run_nothing_cannot_make_a_green_check(world, flag):
    environment = world.start_job(world.on_pull(world.open_pull(project())))
    folder = environment["GITHUB_WORKSPACE"]
    assert subprocess.run(["ai-eval", "github", flag], cwd=folder, env=environment).returncode == 2
    assert flag in world.comments(1)[0]


def test_outside_a_runner_it_says_what_to_use(tmp_path):
    done = subprocess.run(
        ["ai-eval", "github"], cwd=tmp_path, env=BASE_ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "GITHUB_REPOSITORY" in done.stderr and "ai-eval run" in done.stderr
