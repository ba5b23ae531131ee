"""`ai-eval compare` assesses a stored run against a baseline."""

from ai_eval.cli.baseline import find_baseline
from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser, RunOptions, add_verdict_arguments
from ai_eval.cli.publishing import publish
from ai_eval.gate.request_changes import note_request_changes
from ai_eval.gate.verdict import Gate
from ai_eval.integrity.privacy import as_private
from ai_eval.integrity.sealing import find_alterations, seal
from ai_eval.runner.exit_codes import verdict_exit_code
from ai_eval.util.errors import EvalError, Problem


def main(argv: list[str]) -> int:
    parser = Parser(
        "compare", "Compare a run with a baseline, on the trials that they have. Neither is changed."
    )
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    add_verdict_arguments(parser)
    arguments = parser.parse_args(argv)
    options = RunOptions.from_arguments(arguments)
    if options.baseline_name is None:
        parser.error("--baseline is required")
    run = find_run(arguments.run)
    if run.selection.shard:
        raise EvalError(
            Problem(f"run {run.id} is one shard of a run", fix="Join the shards with `ai-eval merge`.")
        )
    baseline, run.notes = find_baseline(
        options.baseline_name, lambda: {suite.module for suite in run.suites}, run.id
    )
    if run.finished and any(suite.record for suite in run.suites) and any(find_alterations(run)):
        run.notes.append(
            "This run was altered before it was compared: `ai-eval verify` on its file says how."
        )
    run.excuse = options.request.excuse
    gate = Gate(baseline, recheck=False)
    gate.assessment_of(run).apply_to(run)
    note_request_changes(run, gate.baseline_suites)
    if run.private:
        run = as_private(run)  # The new findings quote the baseline's outputs.
    seal(run)
    publish(run, options, is_new=False)
    return verdict_exit_code(run, no_fail=options.no_fail)
