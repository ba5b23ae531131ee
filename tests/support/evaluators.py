"""Grades one output through the library, as a user's suite would."""

import json

import pytest

import ai_eval
from ai_eval import Case, EvalError, Suite


def suite_of(evaluator, output="", expected=None, *, input="question", metadata=None, **fields):
    case = Case(input, expected, id="only", metadata=metadata)
    fields = {"task": lambda _: output, **fields}
    return Suite("s", [case], evaluators=[evaluator] if evaluator else [], **fields)


def trial_of(*arguments, **fields):
    return ai_eval.run(suite_of(*arguments, **fields)).suites[0].trials[0]


def score_of(*arguments, **fields):
    trial = trial_of(*arguments, **fields)
    assert trial.error is None
    (score,) = trial.scores
    return score


def error_of(*arguments, **fields):
    """The scorer's error, which must also be a grade of 0 and the run's verdict."""
    run = ai_eval.run(suite_of(*arguments, **fields))
    (trial,) = run.suites[0].trials
    assert run.verdict == "error"
    assert [(score.grade, score.error) for score in trial.scores] == [(0, True)]
    assert trial.error.startswith("scorer_error")
    return trial.error


def refusal_of(*arguments, **fields):
    with pytest.raises(EvalError) as refused:
        ai_eval.plan(suite_of(*arguments, **fields))
    return str(refused.value)


def digest_of(*arguments, **fields):
    return ai_eval.run(suite_of(*arguments, **fields)).suites[0].metrics[0].evaluator_digest


def judgement(score, reasoning="because"):
    return json.dumps({"reasoning": reasoning, "score": score})
