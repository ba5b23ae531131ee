"""`ai-eval github`: the run that the Action makes, with GitHub's baseline before it and its report after."""

import argparse
import os
import re
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ai_eval.cli.history import find_run
from ai_eval.cli.main import CANT_START, INTERRUPTED
from ai_eval.cli.options import Parser, RunOptions, add_run_arguments
from ai_eval.cli.output import print_problems, say
from ai_eval.cli.run import Interrupted, exit_code, run_project
from ai_eval.core.run import Run
from ai_eval.github.annotations import annotations_for
from ai_eval.github.artifacts import ArtifactNames, Contents, JobRecord
from ai_eval.github.baseline import BaselineQuery, find_baseline, unfit_reason
from ai_eval.github.client import Client
from ai_eval.github.comment import Stamp
from ai_eval.github.context import Context, read_context
from ai_eval.github.decision import decide_baseline
from ai_eval.github.follow_up import follow_up
from ai_eval.github.publish import Report, publish, stage_artifact
from ai_eval.github.repository import Repository
from ai_eval.github.runner import Annotation, commands_stopped, set_outputs
from ai_eval.github.shards import Joining, collect_shards
from ai_eval.loading.project import find_root
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker


def main(argv: list[str]) -> int:
    environment = dict(os.environ)
    os.environ.pop("GITHUB_TOKEN", None)  # before any project code loads
    arguments, bad_flag = _parse(argv)
    context = read_context(environment)
    repository = Repository(Client(context.api_url, context.token), context.repository)
    with commands_stopped() as annotations:
        if context.event_name == "workflow_run":
            return _follow_up(context, repository, ArtifactNames(arguments.name), annotations)
        stamp = Stamp(context.origin.commit or context.commit, context.run_id, int(time.time()))
        job = _Job(context, repository, arguments, stamp, _project_root())
        contents, code = job.evaluate(bad_flag)
        job.report(contents, code, annotations)
        return code


def _add_reporting_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the report on GitHub").add_argument
    add("--name", default="", help="keeps this use's baseline, artifacts and comment apart from others")
    add("--no-comment", action="store_true", help="write no comment")
    add("--private", action="store_true", help="leave out case text and model replies")


def _parse(argv: list[str]) -> tuple[argparse.Namespace, EvalError | None]:
    """After a bad flag, gives just enough to report it in the right comment."""
    parser = Parser("github", "Run as the GitHub Action does. With no selector, every module runs.")
    add_run_arguments(parser)
    _add_reporting_arguments(parser)
    add = parser.add_argument_group("the run on GitHub").add_argument
    add("--baseline-branch", action="append", metavar="PATTERN", help="a branch that PRs are merged into")
    add("--require-baseline", action="store_true", help="fail when there is none, or it has expired")
    add("--join", action="store_true", help="join the shards that this workflow run uploaded")
    # How the Action's own scripts get a word into the report.
    add("--note", action="append", default=[], help=argparse.SUPPRESS)
    add("--cannot-start", action="append", default=[], help=argparse.SUPPRESS)
    try:
        arguments = parser.parse_intermixed_args(argv)
        if arguments.join and arguments.shard:
            parser.error("--join does not go with --shard")
        return arguments, None
    except EvalError as error:
        lenient = Parser("github", "")
        _add_reporting_arguments(lenient)
        lenient.add_argument("--shard", type=lambda text: [*map(int, re.findall(r"\d{1,3}", text)), 0, 0][:2])
        return lenient.parse_known_args(argv)[0], error


def _project_root() -> Path:
    with suppress(EvalError):  # The run reports a config that can't be read.
        return find_root(Path.cwd())[0]
    return Path.cwd()


def _follow_up(
    context: Context, repository: Repository, names: ArtifactNames, annotations: list[Annotation]
) -> int:
    try:
        say(follow_up(context, repository, names))
        verdict, code = "", 0
    except EvalError as error:
        print_problems(error.problems)
        annotations += [Annotation("error", str(problem)) for problem in error.problems]
        verdict, code = "error", CANT_START
    set_outputs(context.output_file, {"verdict": verdict, "exit-code": str(code)})
    return code


@dataclass(frozen=True)
class _Job:
    context: Context
    repository: Repository
    arguments: argparse.Namespace
    stamp: Stamp
    root: Path

    @property
    def names(self) -> ArtifactNames:
        return ArtifactNames(self.arguments.name)

    def evaluate(self, bad_flag: EvalError | None) -> tuple[Contents, int]:
        """Whatever happens, there is something to report, so that no earlier green comment outlives it."""
        pull = self.context.event.pull_request
        record = JobRecord(pull=pull.number if pull else None)
        code = CANT_START
        try:
            if bad_flag:
                raise bad_flag
            options = self._options()
            run = run_project(options)
            selectors = () if options.all else tuple(options.selectors)
            reused = options.baseline.id if options.reuse and options.baseline else None
            record = replace(record, selectors=selectors, reused_baseline=reused)
            return Contents(run, record), exit_code(run, options)
        except Interrupted as interrupted:
            return Contents(interrupted.run, record), INTERRUPTED
        except KeyboardInterrupt:
            failure, code = EvalError("The job was cancelled before its first trial"), INTERRUPTED
        except EvalError as error:
            failure = error
        except Exception as error:
            say(self._mask(traceback.format_exc()))
            failure = EvalError(
                Problem(f"ai-eval itself failed ({type(error).__name__})", fix="See the log.")
            )
        problems = tuple(map(self._fit_to_publish, failure.cleaned(self._mask).problems))
        print_problems(problems)
        return Contents(None, replace(record, problems=problems)), code

    def _options(self) -> RunOptions:
        context, arguments = self.context, self.arguments
        if arguments.cannot_start:
            raise EvalError(*arguments.cannot_start)
        if context.event_name == "pull_request_target":
            message = "On `pull_request_target` the evals would measure the base, or give a fork the secrets"
            raise EvalError(Problem(message, fix="Use `pull_request`; see ai-eval's docs/action-forks.md."))
        options = replace(
            RunOptions.from_arguments(arguments),
            record_baseline=context.records_baseline,
            origin=context.origin,
            notes=arguments.note,
            secrets=[context.token],
        )
        options = self._joining(options) if arguments.join else self._with_grounds(options)
        # Reuse puts a placeholder in place of a missing key, which a run that is all live must not get.
        has_replies = options.baseline is not None and not options.baseline.private
        return replace(options, reuse=options.reuse and has_replies and not options.record_baseline)

    def _joining(self, options: RunOptions) -> RunOptions:
        context = self.context
        joining = Joining(context.origin.commit, options.selectors, options.threshold, options.private)
        shards = collect_shards(self.repository, context.run_id, self.names, joining)
        reuse = bool(shards.reused_baselines)
        options = replace(options, shards=shards.runs, selectors=shards.selectors, all=False, reuse=reuse)
        options = self._with_grounds(options)
        shards.check_compared_with(options.baseline)
        return options

    def _with_grounds(self, options: RunOptions) -> RunOptions:
        options = replace(options, all=options.all or not options.selectors)
        if options.shard and (options.record_baseline or not options.reuse):
            return options
        branches = tuple(self.arguments.baseline_branch or [self.context.default_branch])
        wanted = BaselineQuery(self.names.baseline, branches, () if options.all else tuple(options.selectors))
        given = None if options.baseline_name is None else find_run(options.baseline_name)
        if options.shard:  # It gives no verdict, and wants only the baseline's replies.
            found = given or find_baseline(self.context, self.repository, wanted, say).run
            return replace(options, baseline=found)
        required = self.arguments.require_baseline
        grounds = decide_baseline(
            self.context, self.repository, wanted, given=given, required=required, log=say
        )
        notes = [*options.notes, *grounds.notes]
        return replace(
            options, baseline=grounds.baseline, excuse=grounds.excuse or options.excuse, notes=notes
        )

    def _mask(self, text: str) -> str:
        return Masker(os.environ, [self.context.token])(text)

    def _fit_to_publish(self, problem: Problem) -> Problem:
        if not (self.arguments.private and problem.file):
            return problem
        fix = "Its text is left out, as it may quote a case; `ai-eval --all --check` shows it."
        return Problem("there is a problem here", problem.file, problem.line, fix)

    def report(self, contents: Contents, code: int, annotations: list[Annotation]) -> None:
        run, shard = contents.run, self.arguments.shard
        name = self.names.shard(*shard) if shard else self._artifact_name(run)
        outputs = stage_artifact(self.context, name, contents)
        if not (shard and run):  # The job that joins the shards marks their cases.
            annotations += annotations_for(contents, self.root, self.context.workspace)
        report = Report(self.context, self.names, contents, self.stamp)
        annotations += publish(report, self.repository, comment=not (shard or self.arguments.no_comment))
        verdict = (run.verdict or "") if run else "error"
        set_outputs(self.context.output_file, {**outputs, "verdict": verdict, "exit-code": str(code)})

    def _artifact_name(self, run: Run | None) -> str:
        if run and self.context.records_baseline:
            reason = unfit_reason(run)
            if reason is None:
                return self.names.baseline
            run.notes.append(f"This run is not kept as a baseline: {reason}.")
        return self.names.run
