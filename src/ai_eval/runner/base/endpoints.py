"""Tells whether a suite tests a service, which would be the same service for the base."""

from ai_eval.core.settings import Settings
from ai_eval.subjects.http import HttpSubject
from ai_eval.trial.plan import PlannedSuite


def endpoint_under_test(suite: PlannedSuite, settings: Settings) -> str:
    """Returns why the base's trials of the suite would not show the base's code, or "" if they would."""
    if isinstance(suite.subject, HttpSubject):
        return "its subject is an `http` endpoint, and both sides would call the same one"
    if settings.recording.live:
        return "`[recording] live` names an endpoint under test, and both sides would call the same one"
    return ""
