"""What is recorded of a model that the project calls in its own way, with nothing on the wire."""

import pytest

from ai_eval import Case, Suite, replay, run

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
