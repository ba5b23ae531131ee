"""Tries a stored endpoint, by the way that a run would take to it."""

import time
from dataclasses import dataclass

from ai_eval.core.errors import CallError
from ai_eval.models.catalog import Models
from ai_eval.report.words import duration, name
from ai_eval.server.workspace import Workspace
from ai_eval.store.endpoints import stored_endpoints
from ai_eval.util.secrets import Masker
from ai_eval.util.values import pluralize

_SECONDS = 10
_MOST_MODELS = 200


@dataclass(frozen=True)
class Connection:
    ok: bool
    message: str
    models: list[str]


def try_endpoint(workspace: Workspace, endpoint: str) -> Connection:
    """Asks for its list of models, which costs nothing."""
    mask = Masker(workspace.environ)
    stored = stored_endpoints(workspace.folder, workspace.environ, mask, only=True)
    client = Models({}, {}, _SECONDS, stored=stored).client(endpoint, "models")
    began = time.monotonic()
    try:
        models = [name(mask(each["id"])).text for each in client.send(None, "GET")["data"]]
    except CallError as error:
        return Connection(False, name(mask(str(error)), limit=400).text, [])
    except (LookupError, TypeError, AttributeError):
        return Connection(False, "It answers, but not with a list of models. The URL may lack its /v1.", [])
    told = f"Connected in {duration(time.monotonic() - began)}. It serves {pluralize(len(models), 'model')}"
    first = f": {', '.join(models[:5])}{', …' if len(models) > 5 else '.'}" if models else "."
    return Connection(True, told + first, models[:_MOST_MODELS])
