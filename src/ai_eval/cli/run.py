"""`ai-eval run`, and the run that `merge` and `github` make too."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from ai_eval.cli import inspecting
from ai_eval.cli.history import Recorder, find_run, latest_interrupted, open_store
from ai_eval.cli.main import COMMANDS
from ai_eval.cli.options import Parser, RunOptions, add_run_arguments
from ai_eval.cli.output import say, warn
from ai_eval.cli.progress import PlainProgress, Progress
from ai_eval.cli.publishing import publish
from ai_eval.cli.session import chosen_modules, prepared
from ai_eval.core.privacy import as_private
from ai_eval.core.run import Origin, Run, Selection
from ai_eval.gate.shards import join
from ai_eval.gate.verdict import Gate
from ai_eval.loading.project import Project, open_project
from ai_eval.recording.modes import Record, RecordingMode, Replay, Reuse
from ai_eval.runner import loop
from ai_eval.runner.regrading import check_regradable, start_regrade
from ai_eval.runner.scheduler import RunPlan, check_unchanged
from ai_eval.store.database import Store
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import write_file
from ai_eval.util.git import Git


class Interrupted(KeyboardInterrupt):
    def __init__(self, run: Run) -> None:
        self.run = run


def main(argv: list[str]) -> int:
    commands = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        "", "Run evals, compare them with a baseline, and give a verdict.", f"commands:\n{commands}"
    )
    add_run_arguments(parser)
    add = parser.add_argument_group("in place of a new run").add_argument
    add("--controls", action="store_true", help="test the evaluators on known-good and known-bad work")
    add("--resume", action="store_true", help="finish the latest interrupted run")
    add("--check", action="store_true", help="load and validate everything; call no model")
    add("--no-import", action="store_true", help="with --check: only the schema and Python's syntax")
    add("--list", action="store_true", help="list the modules and their suites")
    add("--plan", action="store_true", help="list the trials that would run")
    add("--version", action="store_true", help="print the version")
    arguments = parser.parse_intermixed_args(argv)
    options = RunOptions.from_arguments(arguments)
    if arguments.no_import and not arguments.check:
        parser.error("--no-import goes with --check")
    if options.reuse and options.baseline_name is None:
        parser.error("--reuse needs a --baseline to take replies from")
    if options.controls and (
        options.baseline_name or options.record or options.shard or options.update_snapshots
    ):
        parser.error("--controls takes no --baseline, --record, --shard or --update-snapshots")
    if arguments.version:
        from importlib.metadata import version

        say(f"ai-eval {version('ai-eval-action')}")
    elif arguments.no_import:
        inspecting.check_without_import(options)
    elif arguments.check or arguments.list or arguments.plan:
        inspecting.inspect(options, "check" if arguments.check else "plan" if arguments.plan else "list")
    elif options.selectors or options.all or options.resume or options.controls:
        return run_and_exit(options)
    else:
        inspecting.offer_modules(options)
    return 0


def run_and_exit(options: RunOptions) -> int:
    try:
        return exit_code(run_project(options), options)
    except EvalError as error:
        from ai_eval.report.markdown import render_problems

        # Or a later step would post an earlier run's pass. A JSON file stays: it may be the baseline.
        for name, file in options.files.items():
            with suppress(EvalError, OSError):
                if name == "markdown":
                    write_file(file, render_problems(error.problems).encode())
                elif name != "json" and file.is_file():
                    file.unlink()
        raise


def exit_code(run: Run, options: RunOptions) -> int:
    return int(run.verdict in ("fail", "error") and run.fail and not options.no_fail)


def run_project(options: RunOptions) -> Run:
    """Run, store and report. Raises `EvalError` if it can't start, and `Interrupted` if it is cut off."""
    project = open_project(Path.cwd(), os.environ).with_settings(
        concurrency=options.concurrency,
        max_cost=options.max_cost,
        requests_per_minute=options.requests_per_minute,
    )
    baseline = options.baseline or (
        None if options.baseline_name is None else find_run(options.baseline_name)
    )
    for file in options.files.values():
        _check_writable(file)
    with ExitStack() as session, open_store() as store:
        run, execution = _starting_point(project, options, store, session)
        if run.baseline and not baseline:
            raise EvalError(Problem(f"run {run.id} had a baseline", fix="Give the same --baseline again."))
        run.excuse = options.excuse or run.excuse
        run.origin = options.origin or run.origin
        run.notes = [*(run.notes if run.source else ()), *options.notes]
        recheck = run.gate.recheck and not options.no_recheck and not options.replay
        gate = Gate(None if run.selection.shard else baseline, recheck)
        source = _source(project, options, baseline)
        if options.resume and run.answers not in ("live", source.answers):
            raise EvalError(Problem(f"run {run.id} had --{run.answers}", fix="Give it again."))
        with closing(_progress(options.no_tui)) as progress, _stop_on_signal() as stop:
            loop.complete(run, gate, execution, [Recorder(store), progress], stop, source)
    run = as_private(run) if options.private else run
    publish(run, options)
    if not run.finished:
        warn("Finished trials are kept. Add --resume to the same command to run the rest.")
        if not run.stopped:
            raise Interrupted(run)
    return run


def _progress(no_tui: bool) -> Progress:
    if no_tui or not sys.stdout.isatty():
        return PlainProgress()
    from ai_eval.cli.live import Dashboard

    return Dashboard()


def _source(project: Project, options: RunOptions, baseline: Run | None) -> RecordingMode:
    if options.record or options.replay:
        return Record(project.root) if options.record else Replay(project.root, baseline=baseline)
    return Reuse(baseline) if options.reuse and baseline and not options.record_baseline else RecordingMode()


def _starting_point(
    project: Project, options: RunOptions, store: Store, session: ExitStack
) -> tuple[Run, Callable[[], RunPlan]]:
    if options.regrade:
        return _regrade(project, options.regrade, options, store, session)
    if options.shards or options.resume:
        run = join(options.shards) if options.shards else latest_interrupted(store)
        if run.source:
            fix = f"Finish it with `ai-eval regrade {run.source} --resume`."
            raise EvalError(Problem(f"run {run.id} is a regrade", fix=fix))
        modules = _modules_of(run, project)
        later = cache(lambda: session.enter_context(prepared(project, modules, run.selection, options)))
        if options.resume:
            check_unchanged(run, later())
            _check_same_thresholds(run, later())
        return run, later
    selection = Selection(options.all, tuple(options.cases), tuple(options.tags), options.shard)
    modules = chosen_modules(project, options.selectors)  # also with --all, so that a typo is caught
    execution = session.enter_context(
        prepared(project, project.modules() if options.all else modules, selection, options)
    )
    run = loop.new_run(execution, selection)
    run.origin = options.origin or _checked_out(project)
    return run, lambda: execution


def _check_same_thresholds(run: Run, execution: RunPlan) -> None:
    for had, has in zip(run.suites, execution.suites, strict=True):
        if len({(each.by or each.key, each.threshold) for each in (*had.metrics, *has.metrics)}) > len(
            has.metrics
        ):
            message = f"a threshold of '{had.title}' is not what it was in run {run.id}"
            raise EvalError(Problem(message, fix="Use the same options, or start a new run."))


def _regrade(
    project: Project, source: Run, options: RunOptions, store: Store, session: ExitStack
) -> tuple[Run, Callable[[], RunPlan]]:
    check_regradable(source)
    # The run may come from elsewhere, so it can name only what is a module here. One may have moved.
    known, named = chosen_modules(project, ()), _modules_of(source, project)
    modules = named if named and set(named) <= set(known) else known
    run, execution = start_regrade(
        source, session.enter_context(prepared(project, modules, Selection(), options))
    )
    if options.resume:
        run = latest_interrupted(store)
        check_unchanged(run, execution)
    return run, lambda: execution


def _modules_of(run: Run, project: Project) -> list[Path]:
    return [project.root / each for each in dict.fromkeys(suite.module for suite in run.suites) if each]


def _check_writable(file: Path) -> None:
    """Before the run, so that no model call is paid for in vain."""
    nearest = next(each for each in (file, *file.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    if nearest.is_dir() == (nearest == file) or not os.access(nearest, os.W_OK):
        raise EvalError(
            Problem("can't be written", str(file), fix="Name a file in a folder you can write to.")
        )


def _checked_out(project: Project) -> Origin:
    answer = Git(project.root, timeout=10).ask("rev-parse", "HEAD", "--abbrev-ref", "HEAD").split()
    if len(answer) != 2:
        return Origin()
    commit, branch = answer
    return Origin(commit, None if branch == "HEAD" else branch)


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """Ctrl-C asks the run to stop, so that it is never cut off halfway through writing a trial."""
    stop = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
