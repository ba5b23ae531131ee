"""Reads what a trial needs from a call on the wire: its usage, its messages and the results of tools."""

from ai_eval.replies.formats import WireCall
from ai_eval.replies.reply import Ending, ModelReply
from ai_eval.trial.calls import Codec
from ai_eval.trial.http_reply import HttpReply, decode_reply, encode_reply
from ai_eval.trial.spans import ModelCallSpan, ToolCallSpan
from ai_eval.trial.state import TrialState


class WireReader:
    """Reads the responses to one call."""

    def __init__(self, call: WireCall) -> None:
        self.call = call
        self._last_read: tuple[HttpReply, ModelReply] | None = None

    @property
    def codec(self) -> Codec:
        return Codec(encode_reply, decode_reply, self.read, gives_steps=not self.call.format.is_embedding)

    def read(self, response: HttpReply) -> ModelReply:
        """Returns what the model said. A response is parsed only once."""
        if response.status >= 400:  # The only HTTP error that is kept is a content filter's.
            return ModelReply(ending=Ending.FILTERED)
        if self._last_read is None or self._last_read[0] is not response:
            self._last_read = response, self.call.read_reply(response.body, response.headers)
        return self._last_read[1]

    def forget(self) -> None:
        """Frees the last body. A reference cycle in the HTTP client can keep this reader alive for long."""
        self._last_read = None

    def add_tool_results(self, trial: TrialState) -> None:
        """Notes the results that the request carries, for the tools that a model asked for in this try."""
        unanswered: set[object] = set()
        for span in trial.spans_of_try:
            if isinstance(span, ModelCallSpan):
                for message in span.messages:
                    for request in message.tool_requests:
                        unanswered.add(request.id)
            elif isinstance(span, ToolCallSpan):
                unanswered.discard(span.id)
        if unanswered:
            for request_id, result in self.call.read_request().tool_results.items():
                if request_id in unanswered:
                    trial.add_tool_result(request_id, result)
