"""`ai-eval cassette show` and `ai-eval cassette diff` look into recorded calls."""

import difflib
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from ai_eval.cli.options import Parser
from ai_eval.cli.output import say
from ai_eval.recording.cassette import FUNCTION, Call, load, text_with_tool_calls
from ai_eval.recording.misses import differences
from ai_eval.report.words import duration, name
from ai_eval.trial.http_request import wire_call_of
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.values import pluralize, text_of

_TrialKey = tuple[str, str, str, int]
"""A trial's suite, variant, case and attempt."""


def main(argv: list[str]) -> int:
    parser = Parser("cassette", "Show the calls of a cassette, or how two differ. `diff` exits 1 if they do.")
    parser.add_argument("action", choices=("show", "diff"))
    parser.add_argument("files", nargs="+", metavar="FILE", help="one to show, or the old and the new one")
    parser.add_argument("--case", metavar="ID", help="only this case, with its messages in full")
    arguments = parser.parse_intermixed_args(argv)
    wanted = 1 if arguments.action == "show" else 2
    if len(arguments.files) != wanted:
        parser.error(f"{arguments.action} takes {pluralize(wanted, 'file')}")
    cassettes = [load(file).calls for file in arguments.files]
    cases = {call.case: None for calls in cassettes for call in calls}
    if arguments.case is not None and arguments.case not in cases:
        raise EvalError(
            Problem(f"no call is of the case '{arguments.case}'", fix=choose_from(arguments.case, cases))
        )
    trials = [
        _by_trial([call for call in calls if arguments.case in (None, call.case)]) for calls in cassettes
    ]
    if arguments.action == "diff":
        return _diff(*trials)
    _show(trials[0], in_full=arguments.case is not None)
    return 0


def _by_trial(calls: list[Call]) -> dict[_TrialKey, list[Call]]:
    trials = defaultdict(list)
    for call in calls:
        trials[call.suite, call.variant or "", call.case, call.attempt].append(call)
    return dict(trials)


def _title(trial: _TrialKey) -> str:
    suite, variant, case, attempt = trial
    title = f"{suite} [{variant}]" if variant else suite
    return name(f"{title} · {case} · attempt {attempt}", limit=200).text


def _show(trials: dict[_TrialKey, list[Call]], in_full: bool) -> None:
    for trial, calls in trials.items():
        say(_title(trial))
        for number, call in enumerate(calls, 1):
            say(f"  {number}. {_heading(call)}")
            for label, text in _exchange(call, in_full):
                shown = text if in_full else name(text, limit=90).text
                say(f"     {name(label, limit=20).text}: " + textwrap.indent(shown, " " * 7).lstrip())
    say(f"{pluralize(sum(map(len, trials.values())), 'call')} in {pluralize(len(trials), 'trial')}.")


def _heading(call: Call) -> str:
    model = name(text_of(call.request.get("model") or "a function")).text
    caller = "simulated user" if call.simulated_user else "judge"
    facts = [f"{model} ({caller})" if call.judge else model, duration(call.seconds)]
    if call.usage and call.usage.tokens:
        facts.append(pluralize(call.usage.tokens, "token"))
    return " · ".join(facts)


def _exchange(call: Call, in_full: bool) -> Iterator[tuple[str, str]]:
    """Yields a label and a text for the request's messages, or only for its last one, and for the reply."""
    messages = call.request.get("messages")
    first_shown = 0 if in_full else -1
    if wire_call := wire_call_of(call.request):
        for sent in wire_call.read_request().messages[first_shown:]:
            yield sent.role, text_with_tool_calls(sent.text, sent.tool_requests)
    elif isinstance(messages, list):
        for message in messages[first_shown:]:
            role = message.get("role", "") if isinstance(message, dict) else ""
            yield text_of(role), Call(request={}, reply=message).text
    else:
        yield "request", text_of({key: value for key, value in call.request.items() if key != FUNCTION})
    yield "reply", call.text


def _diff(old: dict[_TrialKey, list[Call]], new: dict[_TrialKey, list[Call]]) -> int:
    """Prints the trials that differ, and returns the exit code."""
    trials = {**old, **new}
    differing = 0
    for trial in trials:
        if lines := list(_changes(old.get(trial, []), new.get(trial, []))):
            differing += 1
            say("\n  ".join([_title(trial), *lines]))
    say(f"{differing:,} of {pluralize(len(trials), 'trial')} differ.")
    return int(differing > 0)


def _changes(old_calls: list[Call], new_calls: list[Call]) -> Iterator[str]:
    """Yields a line for each change. Latencies, ids and token counts always differ, and are left out."""
    if len(old_calls) != len(new_calls):
        yield f"{pluralize(len(old_calls), 'call')}, now {len(new_calls):,}"
    for number, (old, new) in enumerate(zip(old_calls, new_calls, strict=False), 1):
        for difference in differences(old.request, new.request):
            yield f"{number}. request {difference}"
        if old.text != new.text:
            yield f"{number}. reply"
            diff = list(difflib.unified_diff(old.text.split("\n"), new.text.split("\n"), n=0, lineterm=""))
            for line in diff[2:]:  # The first two lines are file headers.
                if not line.startswith("@"):
                    yield f"   {line[0]} {line[1:]}"
