"""One job at a time, through the Action's own scripts."""

import math
import os
import re
import signal
import subprocess

import pytest
from github_documents import unzipped, zipped
from github_job import Steps, program, project, rendered, run_job
from github_stand_in import WRITE_TOKEN, Fault
from github_world import BASE_ENVIRONMENT, git

MODULE = "evals/doubling.eval.yaml"


@pytest.fixture
def recorded(world):
    """Main's job, which has recorded a baseline."""
    world.commit(project())
    return run_job(world, world.on_branch())


def run_pull(world, files=None, **inputs):
    """The job of a new pull request, and the comment that it left."""
    number = world.open_pull(files)
    job = run_job(world, world.on_pull(number), **inputs)
    return job, "".join(world.comments(number))


def last_upload(world):
    return b"".join(unzipped(world.api.archives[world.api.artifacts[-1]["id"]]).values()).decode()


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
    ],
    ids=str,
)
def test_a_run_that_cannot_start_says_why_in_the_comment(world, inputs, words):
    job, comment = run_pull(world, project(), **inputs)
    assert job.result == (2, "error")
    assert words in rendered(comment) and words in job.log


@pytest.mark.parametrize("inputs", [{"fail": "no"}, {"selectors": "--list"}], ids=str)
def test_a_mistyped_input_is_refused(world, inputs):
    job, _ = run_pull(world, project(), **inputs)
    assert job.result == (2, "error")
    assert f"The input {next(iter(inputs))}" in job.commands[0]


def test_project_code_that_ends_the_process_with_0_is_not_green(world):
    job, comment = run_pull(world, project() | {"doubler.py": "import os\ndef answer(question): os._exit(0)"})
    assert job.result == (2, "error")
    assert "ended without a result" in job.summary and "ended without a result" in comment


def test_fail_false_keeps_the_verdict_and_passes_the_job(world, recorded):
    job, comment = run_pull(world, program(1), fail="false")
    assert job.result == (0, "fail")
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
    job = run_job(world, trigger, {"DRIFT": "2"})
    assert (job.result, job.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert job.document["suites"][0]["regressed"] == ["n0", "n1"]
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
    os.mkfifo(started := tmp_path / "started")
    stuck = f"import time\ndef answer(question): open({str(started)!r}, 'w').close(); time.sleep(60)"
    world.commit(project() | {"doubler.py": stuck})
    steps = Steps(world, world.on_branch())
    started.read_text()
    steps.process.send_signal(cancel)
    job = steps.finish()
    assert (job.result, job.outputs["artifact-name"]) == ((130, "error"), "ai-eval-run")
    assert "✅" not in job.summary


def test_nothing_that_a_model_says_can_act(world, recorded):
    reply = "```\n</details><script>x</script> @team\n::error::forged\n##[error]forged\nverdict=pass\n\x1b[2J"
    chatty = program(1, reply=reply)["doubler.py"] + f"import os\nos.write(2, {reply.encode()!r})"
    job, comment = run_pull(world, {"doubler.py": chatty})
    assert job.result == (1, "fail")
    assert "forged" in job.log and "forged" not in "".join(job.commands)
    for markdown in (comment, job.summary):
        outside_code = re.sub(r"(?s)<code.*?</code>", "", rendered(markdown))
        assert "forged" in markdown and "forged" not in outside_code and "@team" not in outside_code


@pytest.mark.parametrize(
    "leak", ["def answer(question): return LEAK", "raise RuntimeError(LEAK)"], ids=["reply", "problem"]
)
def test_secrets_are_masked_and_the_token_is_out_of_reach(world, leak):
    names = ("MODEL_KEY", "GITHUB_TOKEN", "COPY")
    code = f"import os\nLEAK = ', '.join(str(os.getenv(name)) for name in {names})\n{leak}"
    secrets = {"MODEL_KEY": "sk-0123456789abcdef", "COPY": WRITE_TOKEN}
    job, comment = run_pull(world, project() | {"doubler.py": code}, env=secrets)
    for text in (comment, job.summary, job.log, last_upload(world)):
        assert "***, None, ***" in text
        assert not any(secret in text for secret in secrets.values())


def test_private_leaves_out_the_text_and_still_gates(world):
    world.commit(project())
    run_job(world, world.on_branch(), private="true")
    assert "Double 1" not in last_upload(world)
    job, comment = run_pull(world, program(1, reply="confidential"), private="true")
    assert job.result == (1, "fail")
    for text in (comment, job.summary, job.log, last_upload(world)):
        assert "n1" in text and not re.search("confidential|Double 1|It is 2", text)
    for code, exit_code in [("", 2), ("def answer(question): print(question); ", 1)]:
        job, comment = run_pull(
            world, {"doubler.py": f"{code}raise ValueError('confidential')"}, private="true"
        )
        assert job.result == (exit_code, "error")
        assert not re.search("confidential|Double 1", comment + job.summary + job.log + last_upload(world))


def test_2000_long_failures_fit_the_comment_and_the_summary(world):
    module = (
        "from ai_eval import Case, Suite\n"
        "suite = Suite(name='big', task=lambda n: f'{n} ' + 'größer ' * 500,\n"
        "              dataset=[Case(input=n, expected='right') for n in range(2000)])"
    )
    job, comment = run_pull(world, {"big.eval.py": module, "ai-eval.toml": "[report]\nmax_dumps = 2000"})
    assert job.result == (1, "fail")
    assert 30_000 < len(comment.encode()) < 65_000 < len(job.summary.encode()) < 1024**2
    assert rendered(comment).count("<details") == rendered(comment).count("</details>")


def test_a_sharded_main_records_one_whole_baseline(world, recorded):
    trigger = world.on_branch()
    run_job(world, trigger, shard="1/2")
    run_job(world, trigger, shard="2/2", name="another")
    missing = run_job(world, trigger, shard="join")
    assert (missing.result, missing.outputs["artifact-name"]) == ((2, "error"), "ai-eval-run")
    assert "2/2" in missing.summary
    world.api.add_artifact(trigger.run_id, "ai-eval-shard-2of2", zipped({}))
    assert "ai-eval-shard-2of2" in run_job(world, trigger, shard="join").summary
    run_job(world, trigger, shard="2/2")
    joined = run_job(world, trigger, shard="join")
    assert (joined.result, joined.outputs["artifact-name"]) == ((0, "pass"), "ai-eval-baseline")
    assert len(joined.document["suites"][0]["trials"]) == len(recorded.document["suites"][0]["trials"])


@pytest.mark.parametrize("mistake", ["selectors", "threshold", "shard"])
def test_the_joining_job_tells_why_a_shard_could_not_start(world, mistake):
    trigger = world.on_pull(world.open_pull(project()))
    assert run_job(world, trigger, **{"shard": "1/1", mistake: "mistyped"}).result == (2, "error")
    assert world.comments(1) == []
    assert run_job(world, trigger, shard="join").result == (2, "error")
    assert "mistyped" in world.comments(1)[0]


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
