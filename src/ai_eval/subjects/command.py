"""An executable as a subject. It reads the input on standard input and prints the output."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import msgspec

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Command, Environment
from ai_eval.core.trial import Step
from ai_eval.subjects.kind import SubjectKind, SubjectResources
from ai_eval.subjects.turn_placeholders import HISTORY_PLACEHOLDERS, require_history, values_for_turn
from ai_eval.trial.plan import PlannedCase, Subject
from ai_eval.trial.state import TrialContext
from ai_eval.util.errors import Problem
from ai_eval.util.json_schema import Schema
from ai_eval.util.template import placeholders
from ai_eval.util.values import text_of
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.program import Arguments, Env, Program

MAX_STEPS_BYTES = 64 * 1024**2


def command(arguments: Sequence[str], *, env: Environment | None = None) -> Command:
    """Returns a program to use as a suite's `task`. It runs with no shell, in a copy of the `workdir`.

    `env` lists the variables that it may see, or maps them to values, which may hold `${VARIABLE}`. Those
    values and the arguments may hold placeholders: params, `{here}`, `{python}` and `{workdir}`.
    A conversation also fills `{messages}`, `{history}` and `{thread_id}`.
    """
    return Command(arguments, env)


class CommandSubject:
    """Runs a program in the trial's workdir, and reads the steps that it wrote to $EVAL_STEPS_FILE."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def check(self, case: PlannedCase) -> None:
        """A command takes any input."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> str:
        return self._run(case.case.input, case.template_values(), trial)

    def _run(self, input: Any, values: Mapping[str, Any], trial: TrialContext) -> str:
        folder = current_workdir().folder
        steps_file = folder.parent / "steps.jsonl"
        steps_file.unlink(missing_ok=True)  # The steps of a conversation's earlier turn are reported already.
        steps_file.touch()
        ended = self._program.run(folder, values, text_of(input), EVAL_STEPS_FILE=steps_file)
        failed = ended.status != 0 or ended.overflowed
        try:
            _report_steps(steps_file, trial)
        except CallError:
            if not failed:  # A program that died may have left half a line; its exit is the real cause.
                raise
        if failed:
            stderr_lines = ended.stderr.strip().splitlines()
            detail = f": {stderr_lines[-1]}" if stderr_lines else ""
            raise CallError(f"the command {ended.how}{detail}")
        return ended.stdout.removesuffix("\n")


class CommandInConversation(CommandSubject):
    """Runs the program once for each turn, all in the trial's one workdir.

    One that names a placeholder for the history reads the new message on standard input. Any other reads all
    the messages so far, as JSON, so that no program is left without the history.
    """

    def __init__(self, program: Program, names: Set[str]) -> None:
        super().__init__(program)
        if "input" in names:  # Such a program is unlikely to read its standard input.
            require_history(names, "the command")
        self._reads_all_messages = names.isdisjoint(HISTORY_PLACEHOLDERS)

    def __call__(self, case: PlannedCase, trial: TrialContext) -> str:
        values = values_for_turn(case)
        return self._run(values["messages" if self._reads_all_messages else "input"], values, trial)


class _StepLine(Step, forbid_unknown_fields=True):
    """One line of the file of steps. It is read when the command has ended, so `files` names a copy."""

    files: str = ""


def _report_steps(file: Path, trial: TrialContext) -> None:
    """Adds the steps in the file, one JSON object a line, to the trial."""
    if not file.is_file() or file.stat().st_size > MAX_STEPS_BYTES:
        raise CallError(f"its file of steps is gone, or over the limit of {MAX_STEPS_BYTES >> 20} MiB")
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").split("\n"), 1):
        if line.strip():
            try:
                step = msgspec.json.decode(line, type=_StepLine)
            except (msgspec.MsgspecError, RecursionError) as error:
                shape = "a JSON object with any of output, tool, args, result and files (a folder's path)"
                raise CallError(f"line {number} of its steps is not {shape} ({error})") from None
            files = file.parent / "tmp" / step.files if step.files else None
            if files and not files.resolve().is_relative_to(file.parent / "tmp"):
                raise CallError(f"line {number} of its steps has `files` that are not a copy in $TMPDIR")
            trial.step(step.output, tool=step.tool, args=step.args, result=step.result, files=files or False)


class CommandKind(SubjectKind[Command]):
    """The subject that `command:` or `task=command(...)` gives."""

    key = "command"
    option_keys = ("env",)
    misplaced_option_fix = "Remove it; a checker takes its own `env`."
    replay_problem = Problem(
        "a `command` subject can't be replayed",
        fix="Its model calls can't be seen. Leave this module out, or use `ai-eval regrade`.",
    )

    def matches(self, task: object) -> bool:
        return isinstance(task, Command)

    def schema(self) -> dict[str, Schema]:
        return {"command": msgspec.json.schema(Arguments), "env": msgspec.json.schema(Env)}

    def build(self, spec: Command, resources: SubjectResources) -> Subject:
        return CommandSubject(resources.programs.prepare(spec.command, spec.env))

    def build_for_conversation(self, spec: Command, resources: SubjectResources) -> Subject:
        program = resources.programs.prepare(spec.command, spec.env)
        return CommandInConversation(program, placeholders([spec.command, spec.env]))

    def from_module(self, module: Mapping[str, Any]) -> Command:
        return Command(module["command"], module.get("env"))

    def to_module(self, spec: Command) -> dict[str, Any]:
        return vars(spec)

    def uses_workdir(self, spec: Command, params: Mapping[str, Any]) -> bool:
        return True

    def file_digests(self, spec: Command, resources: SubjectResources) -> list[str]:
        return resources.programs.program(spec.command, spec.env).scripts()
