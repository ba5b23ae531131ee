"""What a stored trial says about the recordings that answered it, or failed to."""

from urllib.parse import urlsplit

from ai_eval.core.trial import Trial, VolatileText
from ai_eval.trial.recordings import url_of
from ai_eval.trial.spans import outermost_calls
from ai_eval.trial.state import TrialState


def note_reuse(trial: Trial, state: TrialState) -> None:
    """Fills in the trial's `reused_from`, `volatile` and `missed_format_1`."""
    calls = [(call, call.request) for call in outermost_calls(state.spans) if call.request is not None]
    hosts = {urlsplit(url_of(request)).netloc for call, request in calls if call.replayed}
    trial.reused_from = tuple(sorted(state.mask(host) for host in hosts if host))
    # Once one call has gone live, the later ones differ in the ids of its reply.
    first_live = next((call for call, _ in calls if not call.replayed), None)
    if first_live:
        trial.volatile = tuple(
            VolatileText(found.pattern, state.mask(found.text)) for found in first_live.volatile
        )
    if state.recordings.predates_wire:
        trial.missed_format_1 = any(call.is_on_wire and not call.replayed for call, _ in calls)
