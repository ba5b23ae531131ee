"""Masks a secret in the trials that had ended before it was learnt."""

from collections.abc import Sequence
from typing import Any

from ai_eval.core.results import Reply, Trial
from ai_eval.engine.kept_files import holds_secret
from ai_eval.trial.retrieval import stored_retrievals
from ai_eval.util.secrets import Masker
from ai_eval.util.values import to_json

_REGRADED_FROM = ("output", "answer", "fields")
_ONLY_SHOWN = ("error", "traceback", "logs", "stderr", "thinking", "failed_answer")


def mask_again(trial: Trial, mask: Masker) -> bool:
    """Masks the trial in place, and returns whether that changed it."""
    files = trial.work.files if trial.work else []
    regraded_from = [
        _drop_blobs_with_secret(trial, mask),
        _mask_fields(trial, _REGRADED_FROM, mask),
        *(_mask_fields(step, ("output", "args", "result"), mask) for step in trial.steps),
        *(_mask_fields(turn, ("user", "answer"), mask) for turn in trial.conversation),
        *(_mask_fields(file, ("path", "text"), mask) for file in files),
    ]
    if any(regraded_from):
        trial.loss = trial.loss or "masked"
    only_shown = [
        _mask_fields(trial, _ONLY_SHOWN, mask),
        _mask_fields(trial.work, ("diff",), mask) if trial.work else False,
        *(_mask_fields(grade, ("comment", "label", "details"), mask) for grade in trial.scores),
        *(mask_reply_again(reply, mask) for reply in trial.replies),
    ]
    retrievals = trial.retrievals
    trial.retrievals = stored_retrievals(retrievals, mask)  # Each keeps its own note of what was lost.
    return any(regraded_from) or any(only_shown) or trial.retrievals != retrievals


def _drop_blobs_with_secret(trial: Trial, mask: Masker) -> bool:
    """Drops what holds a secret. Other blobs stay, as the database may have no other copy of them."""
    if not holds_secret(trial.blobs, trial.checkpoints, mask):
        return False
    trial.checkpoints = ()
    trial.blobs = {
        name: data for name, data in trial.blobs.items() if not holds_secret({name: data}, (), mask)
    }
    return True


def mask_reply_again(reply: Reply, mask: Masker) -> bool:
    """Masks a reply in place, and returns whether that changed it. Such a reply is never reused."""
    changed = _mask_fields(reply, ("value", "failed_answer"), mask)
    reply.masked |= changed
    return changed


def _mask_fields(part: Any, names: Sequence[str], mask: Masker) -> bool:
    changed = False
    for name in names:
        value = getattr(part, name)
        if value and (masked := to_json(value, mask)) != value:
            setattr(part, name, masked)
            changed = True
    return changed
