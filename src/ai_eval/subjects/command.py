"""Any executable. It gets the input on standard input, and its standard output is the output."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ai_eval.core.errors import CallError
from ai_eval.core.results import Step
from ai_eval.core.suite import Command, Environment
from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.state import TrialContext
from ai_eval.util.values import text_of
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.program import Program

MAX_STEPS_BYTES = 64 * 1024**2


def command(arguments: Sequence[str], *, env: Environment | None = None) -> Command:
    """A program and its arguments as a suite's `task`. It runs with no shell, in a copy of the `workdir`.

    `env` lists the variables that it may see, or maps them to values, which may hold `${VARIABLE}`. Those
    values and the arguments may hold placeholders: params, `{here}`, `{python}` and `{workdir}`.
    """
    return Command(arguments, env)


class CommandSubject:
    def __init__(self, program: Program) -> None:
        self.program = program

    def check(self, case: PlannedCase) -> None:
        """A command takes any input."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> str:
        folder = current_workdir().folder
        steps = folder.parent / "steps.jsonl"
        steps.touch()
        ended = self.program.run(
            folder, case.template_values(), text_of(case.case.input), EVAL_STEPS_FILE=steps
        )
        failed = ended.status or ended.overflowed
        try:
            _report_steps(steps, trial)
        except CallError:
            if not failed:  # a program that died may have left half a line
                raise
        if failed:
            last_words = "".join(f": {line}" for line in ended.stderr.strip().splitlines()[-1:])
            raise CallError(f"the command {ended.how}{last_words}")
        return ended.stdout.removesuffix("\n")


class _Line(Step, forbid_unknown_fields=True):
    pass


def _report_steps(file: Path, trial: TrialContext) -> None:
    if not file.is_file() or file.stat().st_size > MAX_STEPS_BYTES:
        raise CallError(f"its file of steps is gone, or over the limit of {MAX_STEPS_BYTES >> 20} MiB")
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").split("\n"), 1):
        if line.strip():
            try:
                step = msgspec.json.decode(line, type=_Line)
            except (msgspec.MsgspecError, RecursionError) as error:
                shape = "a JSON object with any of output, tool, args and result"
                raise CallError(f"line {number} of its steps is not {shape} ({error})") from None
            trial.step(step.output, tool=step.tool, args=step.args, result=step.result)
