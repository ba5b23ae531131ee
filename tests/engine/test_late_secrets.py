"""A secret that is learnt after a trial has ended is masked in all that the trial stored."""

import msgspec
import pytest
from msgspec import inspect
from support import Says
from support.evaluators import suite_of

import ai_eval
from ai_eval import evaluators as methods
from ai_eval.core.fields import stored_fields
from ai_eval.core.trial import FileChange, Trial, Work
from ai_eval.engine.late_secrets import mask_again
from ai_eval.util.secrets import Masker

KEY = "sk-learnt-too-late-0123"


def filled(kind, text):
    """A value of this type, with `text` in every place that can hold private text."""
    match kind:
        case inspect.Metadata():
            return filled(kind.type, text)
        case inspect.UnionType():
            return filled(kind.types[0], text)
        case inspect.StructType():
            texts = ["plain" if field.is_public else KEY for field in stored_fields(kind.cls)]
            return kind.cls(*map(filled, [field.type for field in kind.fields], texts))
        case inspect.ListType():
            return [filled(kind.item_type, text)]
        case inspect.VarTupleType():
            return (filled(kind.item_type, text),)
        case inspect.TupleType():
            return tuple(filled(item, text) for item in kind.item_types)
        case inspect.DictType():
            return {text: filled(kind.value_type, text)}
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.BytesType():
            return text.encode()
        case inspect.StrType() | inspect.AnyType():
            return text
    return 0


def test_every_field_of_a_trial_is_masked():
    trial = msgspec.structs.replace(filled(inspect.type_info(Trial), KEY), requests="", request_parts=())
    assert msgspec.json.encode(trial).count(KEY.encode()) > 30
    assert mask_again(trial, Masker({}, [KEY]))
    assert KEY.encode() not in msgspec.json.encode(trial)
    assert not mask_again(trial, Masker({}, [KEY]))


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("secret", ["sk-proj-" + "Ab3xYz9QwE7rT1uI" * 8, "Tr0ub4dor&3"])
def test_a_secret_that_a_comment_cuts_or_lowers_is_masked(library, monkeypatch, secret, is_late):
    if not is_late:
        monkeypatch.setenv("SERVICE_API_KEY", secret)
    suite = suite_of(None, f"bad key {secret}", "internationalization-2")
    suite.evaluators = [
        methods.exact_match,
        methods.string_exact_match,
        methods.regex(r"sk-[\w-]{20}", negate=True),
        methods.classify(extract=r"key (\S{,30})"),
        lambda output: output,
    ]
    (trial,) = ai_eval.run(suite).suites[0].trials
    if is_late:
        assert mask_again(trial, Masker({}, [secret]))
    assert secret[:11].lower() not in repr(trial).lower()
    assert trial.scores[0].comment.startswith('expected "internationalization-2", got "bad key ***')


def test_a_passphrase_is_masked_even_where_a_cut_leaves_only_its_words():
    mask = Masker({"DB_PASSWORD": "correct-horse-battery-staple-9"})
    assert mask.quotation('got "correct-horse-battery-sta…" for a horse') == 'got "***…" for a horse'


def test_the_path_of_a_key_file_hides_no_other_path_in_an_error(tmp_path):
    key_file = tmp_path / "credentials-3f9a1c77b2.json"
    key_file.touch()
    mask = Masker({"GOOGLE_APPLICATION_CREDENTIALS": str(key_file)})
    error = f"no such file: {tmp_path / 'prompt.txt'}"
    assert mask.quotation(error) == error


def test_only_a_secret_in_what_is_graded_ends_regrading():
    def loss_with(path, **fields):
        trial = Trial("a", 1, "ok", None, [], work=Work("", 1, [FileChange(path, "added")], KEY), **fields)
        assert mask_again(trial, Masker({}, [KEY]))
        return trial.loss

    assert loss_with("a.txt", logs=KEY, thinking=KEY) is None
    assert loss_with(KEY) == loss_with("a.txt", answer=KEY) == "masked"


def test_a_run_holds_no_late_secret_in_its_requests_or_documents(project, server):
    server.answer = lambda request: Says("ok")
    project.write("secret.txt", KEY)
    project.write("ai-eval.toml", "concurrency = 1\n[report]\nrequests = true\n")
    project.module("""
        import json, urllib.request

        def app(question, trial):
            key = open("secret.txt").read()
            if question == "last":
                os.environ["LATE_TOKEN"] = key
            trial.retrieved([{"id": "d", "text": f"document {key}"}])
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": f"prompt {key}"}]})
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            headers = {"Content-Type": "application/json"}
            urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)).read()
            return "ok"

        suite = Suite("s", [Case("first", "ok"), Case("last", "ok")], task=app)
    """)
    stored = str(project.run(env=server.environ).run)
    assert "prompt ***" in stored and "document ***" in stored and KEY not in stored
