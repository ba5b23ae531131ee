"""Masks a secret in the trials that had ended before it was learnt.

Every text in a field that is not `Public` is masked, so a new field needs no step here. Until it is listed
in `_ONLY_SHOWN`, a secret in it keeps the trial from being regraded.
"""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.fields import stored_fields
from ai_eval.core.trial import Reply, Trial
from ai_eval.engine.kept_files import holds_secret
from ai_eval.trial.retrieval import stored_retrievals
from ai_eval.util.secrets import Masker

_ONLY_SHOWN = set("error traceback logs stderr thinking failed_answer scores volatile".split())
_QUOTING = ("error", "comment", "label")
"""The fields in which we quote parts of an output."""
_MASKED_APART = {"replies", "retrievals", "blobs", "checkpoints", "requests", "request_parts"}
"""The first four are masked below. A suite's trials share their requests: see `rewrite_transcripts`."""


def mask_again(trial: Trial, mask: Masker) -> bool:
    """Masks the trial in place, and returns whether that changed it."""
    work = trial.work
    changed = _mask_in_place(trial, mask, skipped=_MASKED_APART)
    regraded_from = changed - _ONLY_SHOWN
    if work and trial.work and work.files == trial.work.files:
        regraded_from.discard("work")  # Only its diff changed.
    lost_blobs = _drop_blobs_with_secret(trial, mask)
    if regraded_from or lost_blobs:
        trial.loss = trial.loss or "masked"
    changed_replies = [mask_reply_again(reply, mask) for reply in trial.replies]
    retrievals = trial.retrievals
    trial.retrievals = stored_retrievals(retrievals, mask)  # Each keeps its own note of what was lost.
    return bool(changed) or lost_blobs or any(changed_replies) or trial.retrievals != retrievals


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
    changed = bool(_mask_in_place(reply, mask))
    reply.masked |= changed
    return changed


def _mask_in_place(part: Struct, mask: Masker, skipped: Collection[str] = ()) -> set[str]:
    """Returns the names of the fields that changed."""
    changes = _masked_fields(part, mask, skipped)
    for name, value in changes.items():
        setattr(part, name, value)
    return set(changes)


def _masked_fields(part: Struct, mask: Masker, skipped: Collection[str] = ()) -> dict[str, Any]:
    """Returns the new value of each field that holds a secret. A public struct may have private fields."""
    changes = {}
    for field in stored_fields(type(part)):
        value = getattr(part, field.name)
        if field.name in skipped or (field.is_public and not field.structs):
            continue
        masked = mask.quotation(value) if value and field.name in _QUOTING else _masked(value, mask)
        if masked != value:
            changes[field.name] = masked
    return changes


def _masked(value: Any, mask: Masker) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, Struct):
        return replace(value, **_masked_fields(value, mask))
    if isinstance(value, dict):
        return {_masked(key, mask): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    if isinstance(value, tuple):
        return tuple(_masked(item, mask) for item in value)
    return value
