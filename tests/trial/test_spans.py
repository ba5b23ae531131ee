"""A source of model calls that knows only `trial.calls` feeds usage, steps and recorded replies."""

from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

import ai_eval
from ai_eval import Case, Suite
from ai_eval.replay import create
from ai_eval.replies.reply import ModelReply, Tokens, ToolRequest
from ai_eval.trial.calls import Codec, ModelCall
from ai_eval.trial.state import current_trial

CODEC = Codec(
    encode=lambda reply: reply,
    decode=lambda reply: reply,
    read=lambda reply: ModelReply(
        reply["text"],
        tool_requests=[ToolRequest(*call) for call in reply["tools"]],
        tokens=Tokens(7, 3),
        model="toy",
    ),
    gives_steps=True,
)
REPLIES = {
    "ask": {"text": "", "tools": [["add", {"a": 1}, "first"], ["double", {"a": 2}, "second"]]},
    "answer": {"text": "done", "tools": []},
}


def agent(live=REPLIES.get):
    ModelCall({"prompt": "ask"}, CODEC).make(lambda: live("ask"))
    current_trial.get().add_tool_result("second", 4)
    current_trial.get().add_tool_result("first", 2)
    return ModelCall({"prompt": "answer"}, CODEC).make(lambda: live("answer"))["text"]


def trial_of(task, **options):
    suite = Suite("s", [Case("a")], task=task, evaluators=[lambda output: True])
    return ai_eval.run(suite, **options).suites[0].trials[0]


def assert_all_was_seen(trial):
    assert trial.error is None
    assert (trial.usage.calls, trial.usage.input_tokens, trial.usage.output_tokens) == (2, 14, 6)
    assert trial.served == ("toy",)
    steps = [(step.output, step.tool, step.result) for step in trial.steps]
    assert steps == [(None, "add", 2), (None, "double", 4), ("done", None, None)]


def test_calls_are_counted_recorded_and_replayed_with_their_steps():
    cassette = create()
    assert_all_was_seen(trial_of(lambda input: agent(), record=cassette))
    replayed = trial_of(lambda input: agent(live=None), replay=cassette)
    assert_all_was_seen(replayed)
    assert replayed.paid.calls == 0


def test_calls_inside_another_count_once_and_are_not_stored():
    outer = Codec(lambda text: text, lambda text: text, lambda _: ModelReply())
    trial = trial_of(lambda input: ModelCall({"prompt": input}, outer).make(agent))
    assert_all_was_seen(trial)
    assert [reply.value for reply in trial.replies] == ["done"]


def test_a_streamed_tool_call_is_a_step_live_and_replayed():
    class Streaming(BaseChatModel):
        @property
        def _llm_type(self):
            return "streaming"

        def _generate(self, messages, stop=None, **options):
            raise NotImplementedError

        def _stream(self, messages, stop=None, **options):
            for text, name, id, args in [("Let me", "add", "c", '{"a"'), (" add.", None, None, ": 1}")]:
                pieces = [{"name": name, "id": id, "args": args, "index": 0}]
                yield ChatGenerationChunk(message=AIMessageChunk(text, tool_call_chunks=pieces))

    def task(input):
        return "".join(chunk.text for chunk in Streaming().stream(input))

    cassette = create()
    for trial in (trial_of(task, record=cassette), trial_of(task, replay=cassette)):
        steps = [(step.output, step.tool, step.args) for step in trial.steps]
        assert steps == [("Let me add.", None, None), (None, "add", {"a": 1})]
