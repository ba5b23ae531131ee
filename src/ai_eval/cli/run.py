"""The command `ai-eval run`. Other commands, such as `merge`, make and report their runs with it too."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ai_eval.cli import inspecting
from ai_eval.cli.main import COMMANDS
from ai_eval.cli.options import Parser, RunOptions, add_run_arguments
from ai_eval.cli.output import say, warn
from ai_eval.core.run import Run
from ai_eval.loading.project import open_project
from ai_eval.patches.echo import echoed_output
from ai_eval.patches.signals import stop_on_signal
from ai_eval.report import words
from ai_eval.runner.exit_codes import INTERRUPTED, verdict_exit_code, was_interrupted
from ai_eval.runner.request import RunRequest
from ai_eval.runner.session import requested_modules
from ai_eval.trial.state import TrialState
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import replaceable_file, write_file
from ai_eval.util.version import VERSION

if TYPE_CHECKING:
    from ai_eval.cli.progress import Progress


def main(argv: list[str]) -> int:
    """Runs evals, or does what a flag such as --check or --list asks instead. Returns the exit code."""
    parser = _build_parser()
    arguments = parser.parse_intermixed_args(argv)
    options = RunOptions.from_arguments(arguments)
    request = options.request
    if arguments.no_import and not arguments.check:
        parser.error("--no-import goes with --check")
    _refuse_conflicting_flags(parser, options)
    if options.only_failed:
        from ai_eval.cli.failed import only_failed

        with _replacing_stale_reports(options.files):
            narrowed = only_failed(request)
        if narrowed is None:
            return 0
        request = narrowed
        options = replace(options, request=request)
    if arguments.version:
        say(f"ai-eval {VERSION}")
    elif arguments.no_import:
        inspecting.check_without_import(request)
    elif arguments.check:
        inspecting.check(request)
    elif arguments.plan:
        inspecting.list_trials(with_baseline(options))
    elif arguments.list:
        inspecting.list_suites(request)
    elif request.selectors or request.all or options.resume_latest or request.controls:
        return run_command(options)
    else:
        inspecting.offer_modules(options)
    return 0


def _build_parser() -> Parser:
    commands = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        "", "Run evals, compare them with a baseline, and give a verdict.", f"commands:\n{commands}"
    )
    add_run_arguments(parser)
    add = parser.add_argument_group("mending a case").add_argument
    add(
        "--failed",
        dest="only_failed",
        action="store_true",
        help="only the cases that failed in the latest run",
    )
    add("-s", "--show-output", action="store_true", help="show what trials print and log as it comes")
    add("--pdb", action="store_true", help="open the debugger at an exception; makes one trial at a time")
    add = parser.add_argument_group("in place of a stored baseline").add_argument
    add("--against", metavar="REV", help="measure this git commit too, and compare the working tree with it")
    add = parser.add_argument_group("in place of a new run").add_argument
    add("--controls", action="store_true", help="test the evaluators on known-good and known-bad work")
    add("--resume", dest="resume_latest", action="store_true", help="finish the latest interrupted run")
    add("--check", action="store_true", help="load and validate everything; call no model")
    add("--no-import", action="store_true", help="with --check: only the schema and Python's syntax")
    add("--list", action="store_true", help="list the modules and their suites")
    add("--plan", action="store_true", help="list the trials; with a baseline, estimate the bill")
    add("--version", action="store_true", help="print the version")
    return parser


def _refuse_conflicting_flags(parser: Parser, options: RunOptions) -> None:
    request = options.request
    if request.against is not None and (
        options.baseline_name or request.shard or request.controls or request.replay
    ):
        parser.error("--against takes no --baseline, --shard, --controls or --replay")
    if request.reuse and options.baseline_name is None and request.against is None:
        parser.error("--reuse needs a --baseline to take replies from")
    if request.refresh_days is not None and not request.reuse:
        parser.error("--refresh-days goes with --reuse")
    if request.controls and (
        options.baseline_name or request.record or request.shard or request.update_snapshots
    ):
        parser.error("--controls takes no --baseline, --record, --shard or --update-snapshots")
    if options.only_failed and (
        request.cases or request.tags or request.shard or request.controls or options.resume_latest
    ):
        parser.error("--failed takes no --case, --tag, --shard, --controls or --resume")


def run_command(options: RunOptions) -> int:
    """Makes the run that the flags ask for, and returns the exit code."""
    with _replacing_stale_reports(options.files):
        _, code = run_and_report(with_baseline(options), options)
    if code == INTERRUPTED:
        raise KeyboardInterrupt
    return code


def with_baseline(options: RunOptions) -> RunRequest:
    """Returns the request, with the run that --baseline names."""
    if options.baseline_name is None:
        return options.request
    from ai_eval.cli.baseline import find_baseline

    baseline, notes = find_baseline(options.baseline_name, lambda: _modules_of(options.request))
    return replace(options.request, baseline=baseline, notes=[*options.request.notes, *notes])


def _modules_of(request: RunRequest) -> set[str | None]:
    """Returns the eval modules that the request will run, named as a stored run names them."""
    earlier_run = request.merge[0] if request.merge else request.regrade
    if earlier_run:
        return {suite.module for suite in earlier_run.suites}
    project = open_project(Path.cwd(), os.environ)
    return {project.shown(module) for module in requested_modules(project, request)}


def run_and_report(request: RunRequest, options: RunOptions) -> tuple[Run, int]:
    """Makes, stores, prints and writes the request's run. Returns the run and the exit code."""
    from ai_eval.cli.publishing import publish

    for file in options.files.values():
        _check_writable(file)
    run = _make_run(request, options)
    publish(run, options)
    if not run.finished:
        advice = (
            "Put --resume in place of --failed" if options.only_failed else "Add --resume to the same command"
        )
        warn(f"Finished trials are kept. {advice} to run the rest.")
    if was_interrupted(run):
        return run, INTERRUPTED
    return run, verdict_exit_code(run, no_fail=options.no_fail)


def _make_run(request: RunRequest, options: RunOptions) -> Run:
    """Makes and stores the run. Its plan is freed on return, which leaves room for the reports."""
    # --check runs on every commit, and needs none of these.
    from ai_eval.cli.history import latest_interrupted, open_store
    from ai_eval.patches.debugger import debugging
    from ai_eval.runner.entry import prepare_run
    from ai_eval.runner.persistence import Recorder

    if options.pdb:  # One at a time, sync code runs on the main thread, where the debugger works best.
        request = replace(request, settings={**request.settings, "concurrency": 1})
    # The display is made before the project is loaded, whose files could hide the modules that it imports.
    progress = _progress(options.no_tui or options.show_output or options.pdb)
    with open_store() as store:
        if options.resume_latest:
            request = replace(request, resume=latest_interrupted(store))
        with (
            prepare_run(request, warn) as prepared,
            closing(progress),
            stop_on_signal() as stop,
            debugging(stop, on_open=progress.close, stops_at_errors=options.pdb),
            echoed_output(_show_line) if options.show_output else nullcontext(),
        ):
            return prepared.complete([Recorder(store, warn), progress], stop)


def _show_line(trial: TrialState, line: str) -> None:
    label = " · ".join(words.name(name, limit=40).text for name in (trial.case, trial.variant) if name)
    say(f"[{label}] {line}")


@contextmanager
def _replacing_stale_reports(files: dict[str, Path]) -> Iterator[None]:
    """Replaces the reports of an earlier run if the `with` block raises `EvalError`."""
    try:
        yield
    except EvalError as error:
        _replace_stale_reports(files, error)
        raise


def _replace_stale_reports(files: dict[str, Path], error: EvalError) -> None:
    """Keeps a later step from posting an earlier run's pass. A JSON file stays: it may be the baseline."""
    from ai_eval.report.markdown import render_problems

    for name, file in files.items():
        with suppress(EvalError, OSError):
            if name == "markdown":
                write_file(file, render_problems(error.problems).encode())
            elif name != "json" and (stale := replaceable_file(file)):
                stale.unlink()


def _progress(no_tui: bool) -> "Progress":
    from ai_eval.cli.progress import PlainProgress

    if no_tui or not sys.stdout.isatty():
        return PlainProgress()
    from ai_eval.cli.live import LiveProgress

    return LiveProgress()


def _check_writable(file: Path) -> None:
    """Checks an output file before the run, so that no model call is paid for in vain."""
    # `Path.exists` may raise for a path that can't be looked at, where `os.path.exists` returns False.
    nearest = next(path for path in (file, *file.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    must_be_folder = nearest != file
    if nearest.is_dir() != must_be_folder or not os.access(nearest, os.W_OK):
        fix = "Name a file in a folder you can write to."
        raise EvalError(Problem("can't be written", str(file), fix=fix))
