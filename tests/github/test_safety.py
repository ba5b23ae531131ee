"""What a job shows of model output, secrets and private cases."""

import json
import re
import subprocess

import pytest
from support import as_github_renders
from support.github.job import last_upload, program, project, run_job, run_pull
from support.github.stand_in import WRITE_TOKEN
from support.github.tools import SCRIPTS


@pytest.mark.slow
def test_nothing_that_a_model_says_can_act(world, recorded):
    reply = "```\n</details><script>x</script> @team\n::error::forged\n##[error]forged\nverdict=pass\n\x1b[2J"
    chatty = program(1, reply=reply)["doubler.py"] + f"import os\nos.write(2, {reply.encode()!r})"
    job, comment = run_pull(world, {"doubler.py": chatty})
    assert job.result == (1, "fail")
    assert "forged" in job.log and "forged" not in "".join(job.commands)
    for markdown in (comment, job.summary):
        outside_code = re.sub(r"(?s)<code.*?</code>", "", as_github_renders(markdown))
        assert "forged" in markdown and "forged" not in outside_code and "@team" not in outside_code


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_what_is_printed_as_the_process_ends_cannot_act_either(world):
    parting = "import atexit\natexit.register(print, '::error::forged')\n"
    job, _ = run_pull(world, project() | {"doubler.py": parting + program()["doubler.py"]})
    assert (job.result, job.commands) == ((0, "pass"), [])


@pytest.mark.slow
def test_a_cases_id_cannot_act_in_an_annotation(world):
    case = {"id": "a%0A::error::x ##[error]y", "input": "Double 1", "expected": "It is 2."}
    module = json.dumps({"name": "odd,line=1::", "task": "doubler:answer", "cases": [case]})
    world.commit(program() | {"odd.eval.json": module})
    run_job(world, world.on_branch())
    job, _ = run_pull(world, program(1))
    assert job.commands[0] == (
        "::error file=odd.eval.json,line=1,title=AI eval::"
        "odd,line=1::: case a%250A::error::x ## [error]y broke on score, from 100%25 to 0%25"
    )


TALKATIVE = """
import logging, os
from ai_eval import Case, Score, Suite

WORDS = os.environ.get("WORDS_KEY", "confidential")

def answer(question, trial):
    print(WORDS)
    logging.warning(WORDS)
    trial.set_fields(heard=WORDS)
    if question == "raise":
        raise ValueError(WORDS)
    return {WORDS: [WORDS]}

def judge(input):
    if input == "misjudge":
        raise ValueError(WORDS)
    return Score("right", False, comment=WORDS)

cases = [Case(input=WORDS, expected=WORDS, label=WORDS, metadata={"note": WORDS})]
cases += [Case(input="raise"), Case(input="misjudge"), Case(input=f"{WORDS}, with no label")]
suite = Suite(name="talkative", task=answer, dataset=cases, evaluators=[judge])
"""


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"env": {"WORDS_KEY": "sk-0123456789abcdef"}}, "sk-0123456789"), ({"private": "true"}, "confidential")],
    ids=["secret", "private"],
)
@pytest.mark.slow
def test_no_field_of_a_case_or_a_trial_gives_it_away(world, settings, words):
    job, comment = run_pull(world, {"a.eval.py": TALKATIVE}, **settings)
    assert job.result == (1, "error")
    for text in (comment, job.summary, job.log, last_upload(world)):
        assert "talkative" in text and words not in text


@pytest.mark.parametrize("private", ["true", "false"])
@pytest.mark.slow
def test_the_uploaded_run_verifies(world, private):
    world.commit({"a.eval.py": TALKATIVE})
    job = run_job(world, world.on_branch(), private=private)
    subprocess.run([SCRIPTS / "ai-eval", "verify", job.outputs["run-file"]], check=True)


@pytest.mark.slow
def test_private_keeps_back_the_text_of_a_baseline_that_was_not_private(world, recorded):
    job, comment = run_pull(world, program(1), private="true")
    assert job.result == (1, "fail")
    assert "It is 2" not in comment + job.summary + job.log + last_upload(world)
