"""Looks for a request's reply in a trial's recordings, and says why there is none."""

from typing import NoReturn

from ai_eval.core.trial import Reply
from ai_eval.trial.recordings import API, Request, request_digest, set_aside
from ai_eval.trial.spans import ModelCallSpan, Role
from ai_eval.trial.state import TrialState
from ai_eval.trial.volatile import UNKNOWN_TEXT, Outline
from ai_eval.util.secrets import without_credentials
from ai_eval.util.urls import url_as_in_format_1
from ai_eval.util.values import to_json


def find_reply(trial: TrialState, request: Request, digest: str, occurrence: int) -> Reply | None:
    """Returns the recorded reply to a request that the trial has already made `occurrence` times."""
    recordings = trial.recordings
    reply = recordings.find(trial.case, trial.attempt, digest, occurrence)
    if reply is None and recordings.predates_wire and API not in request:
        old_digest = request_digest(to_json(request, url_as_in_format_1), recordings.volatile)
        return recordings.find(trial.case, trial.attempt, old_digest, occurrence)
    return reply


def note_volatile_text(trial: TrialState, span: ModelCallSpan, request: Request) -> str:
    """Gives the span the text that alone kept its request from matching, and returns the outline to store."""
    recordings = trial.recordings
    outline = Outline.of(set_aside(request, recordings.volatile))
    differences = map(outline.differences_from, recordings.outlines_of(trial.case))
    span.volatile = next(filter(None, differences), [])
    is_subjects = API in request and span.role is Role.SUBJECT
    if is_subjects and not span.volatile and recordings.varies_by_itself(trial.case):
        span.volatile = [UNKNOWN_TEXT]
    return outline.digests


def refuse_miss(trial: TrialState, span: ModelCallSpan) -> NoReturn:
    """Fails the try of a replay, with how the request differs from the nearest recorded one."""
    assert trial.recordings.explain_miss
    shown_request = without_credentials(to_json(span.request, trial.mask))
    trial.refuse(trial.recordings.explain_miss(shown_request, trial.case, trial.attempt))
