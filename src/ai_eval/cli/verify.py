"""`ai-eval verify` checks that a run or a result record has not been altered."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import say
from ai_eval.core.run import Run, decode_run, read_run
from ai_eval.integrity.canonical import parse_json
from ai_eval.integrity.record_format import RecordError, check_record
from ai_eval.integrity.sealing import find_alterations
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import open_file
from ai_eval.util.values import pluralize


def main(argv: list[str]) -> int:
    parser = Parser(
        "verify",
        "Check that a run or a result record has not been altered. This shows integrity, not authorship.",
        "Exits 0 if it is intact, 1 if it is not, and 2 if it can't be read.",
    )
    parser.add_argument("file", metavar="FILE", help=f"a record's JSON file, or {RUN_HELP}")
    name = parser.parse_args(argv).file
    is_file = name != "latest" and os.path.exists(name)  # noqa: PTH110 - never raises
    found = _read(name) if is_file else find_run(name)
    if not isinstance(found, Run):
        try:
            check_record(found)
        except RecordError as error:
            return _refuse(name, [str(error)])
        say(f"{name}: the record of {found['suiteId']} is intact (digest {found['digest']}).")
    elif not found.finished:
        return _refuse(name, ["the run did not finish, so it has no final records. Finish it with --resume."])
    elif faults := list(find_alterations(found)):
        return _refuse(name, faults)
    else:
        say(f"{name}: run {found.id} is intact ({pluralize(len(found.suites), 'record')}).")
    return 0


def _refuse(name: str, faults: Iterable[str]) -> int:
    say("\n  - ".join([f"{name}: NOT VERIFIED", *faults]))
    return 1


def _read(name: str) -> Any:
    """Returns a `Run`, or else the JSON object that the file holds."""
    with open_file(Path(name)) as file:
        with suppress(EvalError):  # If it was meant to be a run, the error is raised again below.
            return read_run(file, name)
        file.seek(0)
        data = file.read()
    try:
        text = data.decode("utf-8-sig")
        with suppress(RecursionError):  # Only a record can be nested that deep.
            keys = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            if "suites" in keys:
                return decode_run(data, name)
            if not keys.keys() & {"suiteId", "digest"}:
                raise ValueError("it has neither `suites` nor `suiteId`")
        return parse_json(text)
    except (ValueError, msgspec.DecodeError) as error:
        fix = "Give a record as JSON in UTF-8, or a file that `ai-eval --json` wrote."
        raise EvalError(Problem(f"it is not a record or a run ({error})", name, fix=fix)) from None
