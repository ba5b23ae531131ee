"""What is recorded of a model that the project calls in its own way, with nothing on the wire."""

import pytest
import requests

from ai_eval import Case, Suite, chat, replay, run

pytestmark = pytest.mark.usefixtures("library")


def test_a_langchain_model_of_the_projects_own_stores_no_credential():
    from langchain_core.language_models.chat_models import SimpleChatModel

    class Own(SimpleChatModel):
        headers: dict
        api_key: str
        _llm_type = "own"

        def _call(self, messages, *_, **__):
            return "Hello"

    model = Own(headers={"Authorization": "Bearer in-a-header"}, api_key="in-a-field")
    suite = Suite("s", [Case("Hi", "Hello")], task=lambda text: model.invoke(text).text)
    run(suite, record=(cassette := replay.create()))
    stored = replay.serialize(cassette)
    assert ("Hello" in stored, "in-a-header" in stored, "in-a-field" in stored) == (True, False, False)
    assert run(suite, replay=replay.parse(stored)).verdict == "pass"


def test_a_filters_error_is_a_failed_answer_in_a_replay_too_unless_the_app_caught_it():
    @replay.recorded
    def ask(text):
        error = ValueError("It was filtered.")
        error.status_code, error.body = 400, {"code": "content_filter"}
        raise error

    def with_fallback(text):
        try:
            return ask(text)
        except ValueError:
            return "Hello"

    suite = Suite("s", [Case("Hi", "Hello")], task=ask)
    main = run(suite, record=(cassette := replay.create()))
    cassette = replay.parse(replay.serialize(cassette))
    for result in main, run(suite, replay=cassette), run(suite, baseline=main, reuse=True):
        (trial,) = result.suites[0].trials
        assert (trial.error, "filter" in trial.failed_answer, len(trial.replies)) == (None, True, 1)

    suite = Suite("s", [Case("Hi", "Hello")], task=with_fallback)
    assert run(suite, baseline=run(suite), reuse=True).suites[0].trials[0].output == "Hello"


def through_langchain(url):
    from langchain_core.embeddings import Embeddings

    class Own(Embeddings):
        def __init__(self, endpoint):
            self.endpoint = endpoint

        def embed_documents(self, texts):
            return [[1.0] for _ in texts]

        embed_query = embed_documents

    return lambda text: Own(url).embed_documents([text]) and text


def on_the_wire(url):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    address = url.replace("?", "/chat/completions?")
    return lambda text: requests.post(address, json=body).json()["choices"][0]["message"]["content"]


def own_client(url):
    return chat("m", endpoint=url)


def suite_at(server, task_for, query):
    return Suite("s", [Case("Hi", "Hi")], task=task_for(f"{server.url}?{query}"))


@pytest.mark.slow
@pytest.mark.parametrize("task_for", [own_client, through_langchain, on_the_wire])
@pytest.mark.parametrize(
    "setting", ["lang_code=german", "prompt_key=german", "stop_token=german", "code=german"]
)
def test_a_parameter_that_only_ends_like_a_credential_is_compared_but_not_stored(server, task_for, setting):
    def suite_with(setting, key):
        return suite_at(server, task_for, f"{setting}&api_key={key}&code={key * 8}&X-Amz-Signature={key}")

    run(suite_with(setting, "first"), record=(cassette := replay.create()))
    stored = replay.serialize(cassette)
    assert ("german" in stored, "first" in stored) == (False, False)
    assert run(suite_with(setting, "second"), replay=cassette).verdict == "pass"
    for changed in setting.replace("german", "french"), setting + "&fast":
        assert run(suite_with(changed, "first"), replay=cassette).verdict == "error"


@pytest.mark.slow
@pytest.mark.parametrize("task_for", [own_client, through_langchain])
def test_format_1_answers_though_it_left_such_a_parameter_out(server, task_for):
    run(suite_at(server, task_for, "v=1"), record=(cassette := replay.create()))
    suite = suite_at(server, task_for, "lang_code=de&v=1&fast")
    assert run(suite, replay=cassette).verdict == "error"
    cassette.format = 1
    assert run(suite, replay=cassette).verdict == "pass"
    assert run(suite_at(server, task_for, "lang_code=de&v=2"), replay=cassette).verdict == "error"


@pytest.mark.parametrize("is_hosted", [False, True])
def test_an_embedding_model_in_the_process_is_a_call_that_costs_nothing(server, is_hosted):
    from langchain_core.embeddings import Embeddings

    class Own(Embeddings):
        def embed_documents(self, texts):
            if is_hosted:
                requests.post(f"{server.origin}/vectors", json={"messages": [{"content": "Hi"}]})
            return [[1.0] for _ in texts]

        embed_query = embed_documents

    suite = Suite("s", [Case("Hi", "Hi")], task=lambda text: Own().embed_documents([text]) and text)
    main = run(suite)
    for result in main, run(suite, baseline=main, reuse=True):
        usage = result.suites[0].trials[0].usage
        assert (usage and (usage.calls, usage.cost)) == (None if is_hosted else (1, 0))
