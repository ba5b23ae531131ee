"""The base's process. It builds a `RunRequest` in the checkout, and hands it to the one runner."""

import signal
import sys
import threading
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from ai_eval.core.run import Origin
from ai_eval.core.trial import Trial
from ai_eval.engine.limits import Budget
from ai_eval.gate.rechecks import TrialsNeeded
from ai_eval.patches.process import command_process, exit_now
from ai_eval.patches.signals import stop_on_signal
from ai_eval.runner.base.checkout import BaseError
from ai_eval.runner.base.endpoints import endpoint_under_test
from ai_eval.runner.base.isolation import Isolation, Redirection
from ai_eval.runner.base.messages import Answer, Batch, Start, SuiteTrials, send_answer
from ai_eval.runner.entry import PreparedRun, prepare_run
from ai_eval.runner.request import RunRequest
from ai_eval.runner.scheduler import Scheduler
from ai_eval.util.errors import EvalError

_LOCAL_SERVICE = (
    "its subject calls a service on this machine and no model that we see, so both sides may test one service"
)


def main() -> None:
    connection = Connection(int(sys.argv.pop()))
    with command_process(), suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        start = msgspec.json.decode(connection.recv_bytes(), type=Start)
        isolation = Isolation(
            Redirection(*map(Path, (start.working_tree, start.checkout, start.data_folder)))
        )
        isolation.install()
        try:
            with prepare_run(_request(start)) as prepared:
                _serve(start, prepared, isolation, connection)
        except BaseError as error:
            send_answer(connection, Answer(problem=error.reason, detail=error.detail))
        except EvalError as error:
            send_answer(connection, Answer(problem="the base can't run here", detail=str(error)))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_now(0)


def _request(start: Start) -> RunRequest:
    return RunRequest(
        selectors=start.modules,
        all=not start.modules,
        settings={**start.settings, "prices": start.prices},
        origin=Origin(),
        no_recheck=True,
        **start.fields,
    )


def _serve(start: Start, prepared: PreparedRun, isolation: Isolation, connection: Connection) -> None:
    run = prepared.run
    plan = prepared.get_plan()
    isolation.check()
    unfit = {
        index: reason
        for index, suite in enumerate(plan.suites)
        if (reason := endpoint_under_test(suite, plan.settings))
    }

    def answer_with(answer: Answer) -> None:
        isolation.check()
        for index, suite in enumerate(run.suites):
            if isolation.called_this_machine and _answers_without_a_model(suite.trials):
                unfit.setdefault(index, _LOCAL_SERVICE)
        answer.unfit_suites = unfit
        send_answer(connection, answer)

    if start.whole_run:
        if not any(run.suites[index].gate for index in unfit):
            with stop_on_signal() as stop:
                prepared.complete(stop=stop)
        answer_with(Answer(run=run))
        return
    answer_with(Answer(run=run))
    stop = threading.Event()
    with closing(prepared.scheduler(stop)) as scheduler:
        while not stop.is_set():
            batch = msgspec.json.decode(connection.recv_bytes(), type=Batch)
            with stop_on_signal(stop):
                made = _make_batch(batch, scheduler)
            answer_with(Answer(made=made))


def _make_batch(batch: Batch, scheduler: Scheduler) -> list[SuiteTrials]:
    """Makes the trials that the batch asks for and the run lacks, and returns them."""
    suites = scheduler.run.suites
    scheduler.budget = Budget(scheduler.get_plan().settings.max_cost, batch.spent)
    for index, made in batch.made.items():
        known = {(trial.case, trial.attempt) for trial in suites[index].trials}
        suites[index].trials += [Trial(*key, None, "made earlier", []) for key in made if key not in known]
    needed = {index: TrialsNeeded(0, attempts) for index, attempts in batch.attempts.items()}
    scheduler.make_trials(needed, rechecking=True)

    def new_trials(index: int) -> list[Trial]:
        old = set(batch.made.get(index, ()))
        return [trial for trial in suites[index].trials if (trial.case, trial.attempt) not in old]

    return [SuiteTrials(index, new_trials(index)) for index in needed]


def _answers_without_a_model(trials: list[Trial]) -> bool:
    answered = [trial for trial in trials if trial.answered]
    return bool(answered) and not any(trial.usage for trial in answered)


if __name__ == "__main__":
    main()
