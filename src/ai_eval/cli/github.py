"""`ai-eval github` reads the Action's flags, and hands them to its job."""

import argparse
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from ai_eval.cli.options import Parser, RunOptions, add_run_arguments, from_flags
from ai_eval.cli.output import print_problems, say
from ai_eval.cli.run import run_and_report, with_baseline
from ai_eval.github.artifacts import ArtifactNames
from ai_eval.github.client import Client
from ai_eval.github.comment import RunStamp
from ai_eval.github.context import JobContext, read_context
from ai_eval.github.follow_up import follow_up
from ai_eval.github.job import Job, JobOptions
from ai_eval.github.repository import Repository
from ai_eval.github.runner import Annotation, commands_stopped, set_outputs
from ai_eval.loading.project import find_root
from ai_eval.patches.process import hide_variable
from ai_eval.runner.exit_codes import CANT_START
from ai_eval.runner.request import RunRequest
from ai_eval.util.errors import EvalError


def main(argv: list[str]) -> int:
    environment = dict(os.environ)
    hide_variable("GITHUB_TOKEN")  # The project's code must never see it.
    arguments, bad_flag = _parse(argv)
    options = RunOptions.from_arguments(arguments)
    context = read_context(environment)
    repository = Repository(Client(context.api_url, context.token), context.repository)

    def read_request() -> RunRequest:
        if bad_flag:
            raise bad_flag
        return with_baseline(options)

    with commands_stopped() as annotations:
        if context.event_name == "workflow_run":
            return _follow_up(context, repository, ArtifactNames(arguments.name), annotations)
        job = Job(
            context=context,
            repository=repository,
            options=from_flags(JobOptions, arguments),
            stamp=RunStamp(context.origin.commit or context.commit, context.run_id, int(time.time())),
            project_root=_project_root(),
            log=say,
        )
        contents, code = job.evaluate(read_request, lambda request: run_and_report(request, options))
        print_problems(contents.job.problems)
        job.report(contents, code, annotations)
        return code


def _add_reporting_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the report on GitHub").add_argument
    add("--name", default="", help="keeps this use's baseline, artifacts and comment apart from others")
    add("--no-comment", action="store_true", help="write no comment")
    add("--private", action="store_true", help="leave out case text and model replies")


def _parse(argv: list[str]) -> tuple[argparse.Namespace, EvalError | None]:
    """Returns the flags, and the error if one is bad. Then it reads only those that say where to report."""
    parser = Parser("github", "Run as the GitHub Action does. With no selector, every module runs.")
    add_run_arguments(parser)
    _add_reporting_arguments(parser)
    add = parser.add_argument_group("the run on GitHub").add_argument
    add(
        "--baseline-branch",
        dest="baseline_branches",
        action="append",
        metavar="PATTERN",
        help="a branch that PRs are merged into",
    )
    add("--require-baseline", action="store_true", help="fail when there is none, or it has expired")
    add("--join", action="store_true", help="join the shards that this workflow run uploaded")
    # The Action's own scripts use these to put a sentence in the report.
    add("--note", dest="notes", action="append", default=[], help=argparse.SUPPRESS)
    add("--cannot-start", action="append", default=[], help=argparse.SUPPRESS)
    try:
        arguments = parser.parse_intermixed_args(argv)
        if arguments.join and arguments.shard:
            parser.error("--join does not go with --shard")
        return arguments, None
    except EvalError as error:
        lenient = Parser("github", "")
        _add_reporting_arguments(lenient)
        lenient.add_argument("--shard", type=_any_shard)
        return lenient.parse_known_args(argv)[0], error


def _any_shard(text: str) -> tuple[int, int]:
    """Reads even a bad --shard as two numbers, so that its job still reports as a shard."""
    numbers = [int(digits) for digits in re.findall(r"\d{1,3}", text)] + [0, 0]
    return numbers[0], numbers[1]


def _project_root() -> Path:
    with suppress(EvalError):  # The run reports a config that can't be read.
        return find_root(Path.cwd())[0]
    return Path.cwd()


def _follow_up(
    context: JobContext, repository: Repository, names: ArtifactNames, annotations: list[Annotation]
) -> int:
    """Posts the comment for a fork's pull request, from a later workflow that is allowed to."""
    try:
        say(follow_up(context, repository, names))
        verdict, code = "", 0
    except EvalError as error:
        print_problems(error.problems)
        annotations += [Annotation("error", str(problem)) for problem in error.problems]
        verdict, code = "error", CANT_START
    set_outputs(context.output_file, {"verdict": verdict, "exit-code": str(code)})
    return code
