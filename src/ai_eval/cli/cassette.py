"""`ai-eval cassette show` and `diff`."""

import difflib
import textwrap
from collections import defaultdict

from ai_eval.cli.options import Parser
from ai_eval.cli.output import say
from ai_eval.recording.cassette import FUNCTION, Call, load
from ai_eval.recording.misses import differences
from ai_eval.report.words import duration, name
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.values import pluralize, text_of

_Trial = tuple[str, str, str, int]


def main(argv: list[str]) -> int:
    parser = Parser("cassette", "Show the calls of a cassette, or how two differ. `diff` exits 1 if they do.")
    parser.add_argument("action", choices=("show", "diff"))
    parser.add_argument("files", nargs="+", metavar="FILE", help="one to show, or the old and the new one")
    parser.add_argument("--case", metavar="ID", help="only this case, with its messages in full")
    arguments = parser.parse_intermixed_args(argv)
    if len(arguments.files) != (wanted := 1 if arguments.action == "show" else 2):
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


def _by_trial(calls: list[Call]) -> dict[_Trial, list[Call]]:
    trials = defaultdict(list)
    for call in calls:
        trials[call.suite, call.variant or "", call.case, call.attempt].append(call)
    return dict(trials)


def _title(trial: _Trial) -> str:
    suite, variant, case, attempt = trial
    return name(f"{suite}{f' [{variant}]' if variant else ''} · {case} · attempt {attempt}", limit=200).text


def _show(trials: dict[_Trial, list[Call]], in_full: bool) -> None:
    def line(lead: str, text: str) -> None:
        shown = text if in_full else name(text, limit=90).text
        say(f"     {name(lead, limit=20).text}: " + textwrap.indent(shown, " " * 7).lstrip())

    for trial, calls in trials.items():
        say(_title(trial))
        for number, call in enumerate(calls, 1):
            asked = name(text_of(call.request.get("model") or "a function")).text
            facts = [asked + " (judge)" * call.judge, duration(call.seconds)]
            facts += [pluralize(call.usage.tokens, "token")] if call.usage and call.usage.tokens else []
            say(f"  {number}. {' · '.join(facts)}")
            messages = call.request.get("messages")
            if not isinstance(messages, list):
                line("request", text_of({key: each for key, each in call.request.items() if key != FUNCTION}))
            for message in (messages if in_full else messages[-1:]) if isinstance(messages, list) else ():
                role = message.get("role", "") if isinstance(message, dict) else ""
                line(text_of(role), Call(request={}, reply=message).text)
            line("reply", call.text)
    say(f"{pluralize(sum(map(len, trials.values())), 'call')} in {pluralize(len(trials), 'trial')}.")


def _diff(old: dict[_Trial, list[Call]], new: dict[_Trial, list[Call]]) -> int:
    """Latencies, ids and token counts differ in every recording, so they do not count."""
    differing = 0
    for trial in {**old, **new}:
        before, after = old.get(trial, []), new.get(trial, [])
        lines = [] if len(before) == len(after) else [f"{pluralize(len(before), 'call')}, now {len(after):,}"]
        for number, (was, now) in enumerate(zip(before, after, strict=False), 1):
            lines += [f"{number}. request {each}" for each in differences(was.request, now.request)]
            if was.text != now.text:
                changes = list(
                    difflib.unified_diff(was.text.split("\n"), now.text.split("\n"), n=0, lineterm="")
                )
                lines += [
                    f"{number}. reply",
                    *(f"   {each[0]} {each[1:]}" for each in changes[2:] if each[0] != "@"),
                ]
        if lines:
            differing += 1
            say("\n  ".join([_title(trial), *lines]))
    say(f"{differing:,} of {pluralize(len({*old, *new}), 'trial')} differ.")
    return int(differing > 0)
