"""Defines the flags of a run.

Each flag sets the field of `RunRequest` or `RunOptions` whose name is the flag's `dest`.
A `dest` of the form `settings.NAME` replaces that setting of the config, and needs no field.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from ai_eval.core.settings import MAX_CONCURRENCY, MAX_REPEATS
from ai_eval.report.formats import FORMATS
from ai_eval.runner.request import RunRequest
from ai_eval.util.errors import EvalError, Problem, did_you_mean

RUN_HELP = "a run's id, `latest`, or a JSON file"
_Dataclass = TypeVar("_Dataclass")


class Parser(argparse.ArgumentParser):
    """Raises `EvalError` for a bad flag, so that it is reported like any other reason not to start."""

    def __init__(self, command: str, description: str, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        prog = f"ai-eval {command}".strip()
        super().__init__(
            prog, description=description, epilog=epilog, formatter_class=formatter, allow_abbrev=False
        )

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        fix = did_you_mean(unknown[1], self._option_string_actions) if unknown else None
        raise EvalError(Problem(message, fix=fix or f"See `{self.prog} --help`."))


def bounded(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    """Returns an argparse `type` that accepts a number from `low` to `high`."""

    def parse(text: str) -> float:
        try:
            if low <= (number := kind(text)) <= high:
                return number
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"'{text}' is not {noun} from {low} to {high}")

    return parse


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that choose what to run, how to run it, and how to judge it."""
    add = parser.add_argument_group("what to run").add_argument
    add("selectors", nargs="*", metavar="SELECTOR", help="a path, or a case-sensitive part of one")
    add("-a", "--all", action="store_true", help="every module")
    add("--case", dest="cases", action="append", metavar="ID", help="only this case; may be repeated")
    add(
        "--tag", dest="tags", action="append", metavar="TAG", help="only cases with this tag; may be repeated"
    )
    add("--shard", type=_parse_shard, metavar="I/N", help="one of N even parts, for `ai-eval merge` to join")
    add("--update-snapshots", action="store_true", help="approve this run's outputs as the snapshots")
    add("--repeats", type=bounded(int, 1, MAX_REPEATS), metavar="N", help="trials a case")
    add("-t", "--threshold", type=bounded(float, 0, 1), metavar="X", help="the mean that every metric needs")
    add_execution_arguments(parser)
    add_verdict_arguments(parser)


def add_pace_arguments(group: argparse._ArgumentGroup) -> None:
    """Adds the flags that limit a run's speed and cost, and the one that turns off the live display."""
    add = group.add_argument
    limit = bounded(int, 1, MAX_CONCURRENCY)
    add(
        "-c",
        "--concurrency",
        dest="settings.concurrency",
        type=limit,
        metavar="N",
        help="trials in flight, across all modules",
    )
    add("-j", "--jobs", type=limit, metavar="N", help="modules open at once (default: the concurrency)")
    add(
        "--max-cost",
        dest="settings.max_cost",
        type=bounded(float, 1e-9, 1e9),
        metavar="DOLLARS",
        help="stop the run at this cost",
    )
    add(
        "--requests-per-minute",
        dest="settings.requests_per_minute",
        type=bounded(float, 0.1, 1e9),
        metavar="N",
        help="slow the run to this rate",
    )
    add("--no-tui", action="store_true", help="plain lines in place of the live dashboard")


def add_execution_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that say how trials are made, and whether model calls are recorded or replayed."""
    group = parser.add_argument_group("how to run it")
    add_pace_arguments(group)
    add = group.add_argument
    add("--model", help="in place of each suite's model")
    add("--endpoint", help="in place of each suite's: a name from the config, or a base URL")
    add(
        "--timeout",
        type=bounded(float, 0.001, 86400),
        metavar="SECONDS",
        help="the time limit of each call, in place of the config's and each suite's",
    )
    add("--no-recheck", action="store_true", help="compare grades as they stand, with no further trials")
    recorded = parser.add_argument_group("recorded answers")
    add = recorded.add_mutually_exclusive_group().add_argument
    add("--record", action="store_true", help="write each module's model calls to a cassette beside it")
    add("--replay", action="store_true", help="answer from the cassettes, with no network and no key")
    add("--reuse", action="store_true", help="answer from the baseline where the request is the same")
    recorded.add_argument(
        "--refresh-days",
        type=bounded(float, 0, 3650),
        metavar="N",
        help="with --reuse: only replies under N days old",
    )


def add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name the baseline, excuse a failure, and say where the results go."""
    add = parser.add_argument_group("the verdict").add_argument
    add("--baseline", dest="baseline_name", metavar="RUN", help=f"compare with {RUN_HELP}")
    add("--accept", dest="excuse", action="store_const", const="accepted", help="let a regression pass")
    add("--no-fail", action="store_true", help="exit 0 whatever the verdict")
    for name, (description, _) in FORMATS.items():
        add(f"--{name}", type=Path, metavar="FILE", help=f"write {description}")
    add("--braintrust", metavar="PROJECT", help="send the scores to this Braintrust project too")


@dataclass(frozen=True)
class RunOptions:
    """What the flags say: the request for the runner, and what the command does before and after it."""

    request: RunRequest = field(default_factory=RunRequest)
    baseline_name: str | None = None
    resume_latest: bool = False
    no_tui: bool = False
    no_fail: bool = False
    only_failed: bool = False
    show_output: bool = False
    pdb: bool = False
    files: dict[str, Path] = field(default_factory=dict)
    """The files to write the run to, by the name of their format."""
    braintrust: str | None = None

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace, **request_fields: Any) -> "RunOptions":
        """Builds the options from parsed flags. `request_fields` are those fields that no flag sets."""
        flags = _given_flags(arguments)
        settings = {
            name.removeprefix("settings."): flags[name] for name in flags if name.startswith("settings.")
        }
        request = from_flags(RunRequest, arguments, settings=settings, **request_fields)
        files = {name: flags[name] for name in FORMATS if name in flags}
        return from_flags(cls, arguments, request=request, files=files)


def from_flags(kind: type[_Dataclass], arguments: argparse.Namespace, **others: Any) -> _Dataclass:
    """Builds a dataclass from `others` and from the flags that have the same names as its fields."""
    flags = _given_flags(arguments)
    names = [member.name for member in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if name in flags}, **others)


def _given_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the flags that have a value, with lists as tuples."""
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
        if value is not None
    }
