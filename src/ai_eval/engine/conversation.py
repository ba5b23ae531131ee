"""Holds a case's conversation: the user and the subject take turns, all within one try at the subject.

So a retry starts again from the first turn, with a new history, while each turn has the whole time limit.
"""

from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Struct, field

from ai_eval.core.conversation import Turn
from ai_eval.core.errors import CallError
from ai_eval.core.trial import Step
from ai_eval.engine.failed_answers import reason_for_failed_answer
from ai_eval.engine.pool import CallResult, TrialTask, UserCall
from ai_eval.engine.running import RunningTrial
from ai_eval.trial.conversation import Conversation, User
from ai_eval.trial.spans import Role, Try
from ai_eval.trial.steps import derive_steps
from ai_eval.util.conversation import last_message
from ai_eval.util.values import is_message, text_of


class ConversationHolder(Struct):
    """Holds the conversation of one trial, as often as it is tried."""

    trial: RunningTrial
    user: User
    _steps_in_results: list[Step] = field(default_factory=list)

    def hold(self, call: UserCall) -> TrialTask[CallResult]:
        """Makes `call` once for each turn. Returns the last answer, or the result that cut it short."""
        state = self.trial.state
        conversation = state.conversation = Conversation()
        self.trial.user_failed = False
        self._steps_in_results = []
        result = CallResult()
        seconds = 0.0
        outage = None
        while True:
            said = yield from self._users_turn(call, conversation)
            if said.error is not None:
                self.trial.user_failed = True
                return CallResult(error=said.error, seconds=seconds)
            if said.value is None:
                break
            conversation.turns.append(Turn(said.value))
            result = yield from self._subjects_turn(call, conversation)
            seconds = result.seconds = seconds + result.seconds
            if conversation.turns[-1].answer is None:
                return result
            failure = state.traffic.last_failure
            if failure and self.trial.caller.outages.is_outage(failure):
                outage = failure
        # A later turn that worked must not hide that the app answered an earlier one without its model.
        state.traffic.last_failure = outage or state.traffic.last_failure
        return result

    def steps(self) -> list[Step]:
        """Returns the steps of all turns. Answers that no tool led to are turns, and not steps."""
        spans = [span for span in self.trial.state.spans_of_try if span.role is Role.SUBJECT]
        steps = derive_steps(spans, None)
        return steps if any(step.tool for step in steps) else self._steps_in_results

    def _subjects_turn(self, call: UserCall, conversation: Conversation) -> TrialTask[CallResult]:
        """Calls the subject, and fills in the turn's answer unless the call or the answer failed."""
        state = self.trial.state
        result = yield call
        if isinstance(result.value, Iterator | AsyncIterator):
            # Its pieces could be parts of the answer or ever longer drafts, so they can't be joined here.
            result.error = CallError("the subject returned a stream. Read it, and return the whole answer")
        if result.error is not None:
            return result
        state.current_try.end(timed_out=False)
        conversation.last_result = result.value
        steps = derive_steps((), result.value)
        if any(step.tool for step in steps):
            self._steps_in_results += steps
        result.value = _answer_in(result.value)
        if not state.current_try.refusal and not reason_for_failed_answer(result, state):
            conversation.turns[-1].answer = "" if result.value is None else text_of(result.value)
        return result

    def _users_turn(self, call: UserCall, conversation: Conversation) -> TrialTask[CallResult]:
        input = self.trial.case.case.input
        next_turn = partial(self.user.next_turn, input, conversation)
        if not self.user.is_simulated:
            return CallResult(next_turn())
        state = self.trial.state
        subjects_try, subjects_function = state.current_try, call.function
        users_try = state.current_try = Try(
            Role.SIMULATED_USER,
            len(state.spans),
            request_counts=subjects_try.request_counts,
            take_turn=subjects_try.take_turn,
        )
        # It is the same call, since that is where the waits for the rate limit are added up.
        call.function = self.trial.caller.wrap("simulated user", input, next_turn)
        result = yield call
        users_try.end(timed_out=result.error is not None)
        state.current_try, call.function = subjects_try, subjects_function
        subjects_try.refusal = users_try.refusal
        result.error = users_try.refusal or result.error
        return result


def place_of_failure(trial: RunningTrial) -> str:
    """Returns the words, such as "turn 2: ", that say where a conversation failed. Other trials have none."""
    conversation = trial.state.conversation
    if conversation is None:
        return ""
    return f"turn {len(conversation.turns) + (1 if trial.user_failed else 0)}: "


def _answer_in(result: Any) -> Any:
    """Returns the text of a message or of a conversation's last one, and any other result as it is."""
    is_one_message = is_message(result) or (isinstance(result, Mapping) and "role" in result)
    answer = last_message([result] if is_one_message else result)
    return result if answer is None else answer
