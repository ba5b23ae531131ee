"""What a report says of how the requests changed, from what really was sent."""

import base64
import itertools
import json
import random
import urllib.request

import pytest
from support import Call, Says, last_text, sdk_apps
from support.dashboard import in_process

from ai_eval import Case, Run, Suite, run
from ai_eval.core.run import encode_run
from ai_eval.core.trial import Trial
from ai_eval.integrity.privacy import as_private
from ai_eval.integrity.sealing import find_alterations
from ai_eval.replay import recorded
from ai_eval.report.markdown import render_markdown
from ai_eval.trial.transcript_store import TranscriptPacker, TranscriptReader, text_digest

CONFIG = "[report]\nrequests = true\n"
QUEUES = "Choose one queue:\nbilling, shipping, fraud"
TICKETS = {"stolen card": "fraud", "odd login": "fraud", "late parcel": "billing", "a refund": "billing"}
CASES = [Case(text, queue, id=text) for text, queue in TICKETS.items()]


@pytest.fixture(autouse=True)
def model(library, server, monkeypatch, tmp_path):
    for name, value in server.environ.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "ai-eval.toml").write_text(CONFIG)

    def answer(request):
        is_fraud = "stolen" in last_text(request) or "login" in last_text(request)
        return "fraud" if is_fraud and "fraud" in json.dumps(request) else "billing"

    server.answer = answer


def ask(server, system, text, **options):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    body = json.dumps({"model": "m", "messages": messages, **options}).encode()
    with urllib.request.urlopen(f"{server.url}/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def router(task):
    return Suite("router", CASES, task=task)


def compared(old_task, new_task, **options):
    return run(router(new_task), baseline=run(router(old_task), repeats=5), **options)


@pytest.mark.slow
def test_a_shared_change_is_shown_once_though_each_prompt_has_its_own_input(server, tmp_path):
    def new(text):
        return ask(server, QUEUES.removesuffix(", fraud"), f"Sort {text} now: {text}", temperature=0.7)

    pull = compared(lambda text: ask(server, QUEUES, f"Route {text} now", temperature=0), new)
    comment = render_markdown(pull)
    diff = (
        "  system:\n  Choose one queue:\n- billing, shipping, fraud\n+ billing, shipping\n"
        "  user:\n- Route stolen card now\n+ Sort stolen card now: stolen card\n"
        "- temperature: 0\n+ temperature: 0.7"
    )
    assert f"now asks the model (all 4 cases; 2 of them got worse)**\n\n```diff\n{diff}\n```" in comment
    assert "2 cases got worse in `router` (1 confirmed, enough to decide)" in comment
    assert comment.count("now asks") == 1
    assert comment.index("| Suite |") < comment.index("now asks") < comment.index("<details")
    with in_process(tmp_path / "data") as client:
        assert "+ temperature: 0.7" in client.page(f"/runs/{client.upload(pull)}")
    assert b"Choose one" not in encode_run(as_private(pull))


@pytest.mark.slow
def test_reused_requests_are_known_to_be_the_same_with_volatile_text_set_aside(server, tmp_path):
    (tmp_path / "ai-eval.toml").write_text(CONFIG + "[recording]\nvolatile = ['tick \\d+']")
    ticks = itertools.count()

    def task(text):
        return ask(server, f"{QUEUES} tick {next(ticks)}", text)

    pull = compared(task, lambda text: task(text).replace("fraud", "?"), reuse=True)
    assert "For 2 cases of `router` that got worse, the requests are the same" in render_markdown(pull)
    assert "| same requests |" in render_markdown(compared(task, task, reuse=True))


@pytest.mark.slow
def test_requests_are_not_called_the_same_if_a_part_is_unseen_or_not_shown(server):
    def task(text):
        return ask(server, QUEUES, text, conversation="kept-at-the-provider")

    comment = render_markdown(compared(task, lambda text: task(text).replace("fraud", "?")))
    assert "may have changed" in comment and "the same as" not in comment

    def task_named(name, text):
        messages = [{"role": "user", "content": f"{QUEUES} {text}", "name": name}]
        return ask(server, "", "", messages=messages).replace("fraud", name)

    pull = compared(lambda text: task_named("fraud", text), lambda text: task_named("other", text))
    assert "differ in something not shown" in render_markdown(pull)


@pytest.mark.slow
def test_a_rise_in_cost_shows_the_change_of_request(server):
    server.answer = lambda request: Says("billing", output=900 if "Explain" in json.dumps(request) else 9)
    pull = compared(
        lambda text: ask(server, QUEUES, text), lambda text: ask(server, f"{QUEUES}\nExplain why.", text)
    )
    comment = render_markdown(pull)
    assert "now asks the model (all 4 cases; its tokens rose)" in comment and "+ Explain why." in comment
    assert "got worse" not in comment


@pytest.mark.slow
def test_a_report_says_which_side_lacks_the_requests(server, tmp_path):
    (tmp_path / "ai-eval.toml").write_text("")
    main = run(router(lambda text: ask(server, QUEUES, text)), repeats=5)
    harmful = router(lambda text: ask(server, "Confidential", text))
    pull = run(harmful, baseline=main)
    assert b"Confidential" not in encode_run(pull)
    assert "set `requests = true` under `[report]`" in render_markdown(pull)
    assert "requests = true" not in render_markdown(main)
    (tmp_path / "ai-eval.toml").write_text(CONFIG)
    assert "the baseline has none stored" in render_markdown(run(harmful, baseline=main))


@pytest.mark.slow
def test_secrets_images_and_judges_are_left_out_and_hostile_text_stays_text(server):
    image = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(3000)).decode()
    key = server.environ["OPENAI_API_KEY"]
    hostile = f"```\n</details> @all \x1b[2J {key} {image}\n" + "x" * 50_000

    def suite(system):
        def judged(output, expected):
            ask(server, "You are the judge", output)
            return output == expected

        return Suite("router", CASES, task=lambda text: ask(server, system, text), evaluators=[judged])

    pull = run(suite(hostile), baseline=run(suite(QUEUES), repeats=5))
    stored = encode_run(pull).decode()
    assert [text for text in (key, image[30:90], "You are the judge") if text in stored] == []
    comment = render_markdown(pull)
    assert "````diff\n" in comment and "\n+ </details> @all \\x1b[2J" in comment
    assert "x…\n" in comment and len(comment) < 5000


def test_the_arguments_of_a_recorded_function_are_its_request():
    @recorded
    def complete(prompt, text):
        return "fraud" if "fraud" in prompt and text in ("stolen card", "odd login") else "billing"

    pull = compared(
        lambda text: complete(QUEUES, text), lambda text: complete("Choose one queue:\nany", text)
    )
    assert "  prompt:\n  Choose one queue:\n- billing, shipping, fraud\n+ any" in render_markdown(pull)


@pytest.mark.slow
@pytest.mark.parametrize("app", [sdk_apps.requests_agent, sdk_apps.boto3_agent])
def test_an_agent_shows_its_changed_prompt_and_the_step_at_which_it_parts(server, app):
    ids = itertools.count()

    def answer(request):
        text = json.dumps(request)
        if "Clear skies" in text:
            return "Oslo" if "in Oslo" in text else "elsewhere"
        return Says(calls=[Call("weather", {"city": "Rome" if "Guess" in text else "Oslo"}, f"c{next(ids)}")])

    def suite(system):
        return Suite("agent", [Case("Where?", "Oslo", id="oslo")], task=lambda text: app(system, text))

    server.answer = answer
    main = run(suite("Look it up."), repeats=5)
    assert len({trial.requests for trial in main.suites[0].trials}) == 1
    comment = render_markdown(run(suite("Guess."), baseline=main))
    assert "```diff\n  system:\n- Look it up.\n+ Guess.\n```" in comment
    assert "The trials part at step 1" in comment and '+ weather({"city": "Rome"})' in comment


@pytest.mark.parametrize("separator", ["\n", " "])
@pytest.mark.slow
def test_five_thousand_trials_of_a_filled_template_take_under_a_megabyte(separator):
    chance = random.Random(1)
    rules = [f"Rule {number}: be brief and kind, and never say what you don't know" for number in range(320)]
    packer = TranscriptPacker()
    trials, texts, growth = [], {}, 0
    for case in range(1000):
        own = chance.randbytes(30).hex()
        text = separator.join([own, *rules[:100], own.upper(), *rules[100:], own])
        assert len(text) > 20_000
        texts[digest := text_digest(text)] = text
        for attempt in range(1, 6):
            trials.append(Trial(str(case), attempt, None, None, [], requests=digest, request_parts=(text,)))
            packer.pack(trials[-1])
            growth += len(json.dumps({"requests": digest, "request_parts": trials[-1].request_parts}))
    assert growth < 1_000_000
    reader = TranscriptReader(trials)
    assert all(reader.read(digest) == text for digest, text in texts.items())


@pytest.mark.slow
def test_verify_notices_an_edited_request(server, tmp_path):
    main = run(router(lambda text: ask(server, QUEUES, text)))
    assert list(find_alterations(main)) == list(find_alterations(as_private(main))) == []
    (tmp_path / "edited.json").write_bytes(encode_run(main).replace(b"Choose one", b"Choose two"))
    assert list(find_alterations(Run.load(tmp_path / "edited.json"))) == [
        "router: the text of a request differs from the record"
    ]


RULES = "".join(f"Rule {number} is to be kind.\n" for number in range(100))


def write_suite(project, inputs):
    cases = [{"id": text, "input": text, "expected": "billing"} for text in inputs]
    suite = {"name": "s", "model": "m", "prompt": RULES + "{{input}}", "cases": cases}
    project.write("a.eval.json", json.dumps(suite))
    project.write("ai-eval.toml", "concurrency = 1\n" + CONFIG)


def shown(project, run_name, case, env):
    result = project.cli("show", run_name, "--case", case, env=env)
    assert result.code == 0, result.err
    return result.out


@pytest.mark.slow
def test_a_prompt_is_stored_once_through_shards_and_a_regrade(project, server):
    env = server.environ
    write_suite(project, ["first", "second", "third"])
    for number in (1, 2):
        shard = project.run("--shard", f"{number}/2", env=env, save=f"{number}.json")
        assert shard.code == 0, shard.err
    assert project.cli("merge", "1.json", "2.json", "--json", "all.json", env=env).code == 0
    assert (project.root / "all.json").read_text().count("Rule 50 ") == 1
    for dropped, kept in (("first", "second"), ("second", "first")):
        write_suite(project, [text for text in ("first", "second", "third") if text != dropped])
        project.cli("regrade", "all.json", "--json", "again.json", env=env)
        assert project.cli("verify", "again.json").code == 0
        text = shown(project, "latest", kept, env)
        assert "Request 1" in text and text.count("is to be kind") == 100
    assert "has no case 'nope'" in project.cli("show", "latest", "--case", "nope").err


@pytest.mark.slow
def test_a_killed_run_keeps_its_requests_and_is_resumed_without_a_second_copy(project, server):
    write_suite(project, ["first", "second", "third"])

    def answer(request):
        if last_text(request).endswith("third"):
            process.kill()
        return "billing"

    server.answer = answer
    with project.start("--all", env=server.environ) as process:
        process.communicate(timeout=60)
    server.answer = lambda request: "billing"
    assert project.cli("--resume", "--json", "run.json", env=server.environ).code == 0
    assert (project.root / "run.json").read_text().count("Rule 50 ") == 1
    assert shown(project, "latest", "third", server.environ).count("is to be kind") == 100
    assert project.cli("verify", "run.json").code == 0


def test_a_key_that_is_learnt_later_is_masked_in_earlier_requests(server):
    key = "late-3f9a1c77d2e84b60a5"

    def task(text):
        if text == "a refund":
            request = urllib.request.Request(f"{server.url}/chat/completions", b'{"model":"m","messages":[]}')
            request.add_header("Authorization", f"Bearer {key}")
            urllib.request.urlopen(request).close()
        return ask(server, f"{QUEUES} {key}", text)

    main = run(router(task), concurrency=1)
    assert key.encode() not in encode_run(main) and b"Choose one" in encode_run(main)
    assert list(find_alterations(main)) == []
