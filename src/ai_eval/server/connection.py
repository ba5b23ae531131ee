"""Tests a stored endpoint, with the same client that a run would use."""

import time
from dataclasses import dataclass

from ai_eval.core.errors import CallError
from ai_eval.models.catalog import Models
from ai_eval.report.words import duration, name
from ai_eval.server.workspace import Workspace
from ai_eval.store.endpoints import stored_endpoints
from ai_eval.util.secrets import Masker
from ai_eval.util.values import pluralize

_TIMEOUT_SECONDS = 10
_MOST_MODELS = 200
_MOST_MODELS_IN_MESSAGE = 5


@dataclass(frozen=True)
class Connection:
    """The result of testing an endpoint."""

    ok: bool
    message: str
    models: list[str]


def try_endpoint(workspace: Workspace, endpoint: str) -> Connection:
    """Asks the endpoint for its list of models, which costs nothing."""
    mask = Masker(workspace.environ)
    stored = stored_endpoints(workspace.folder, workspace.environ, mask, only=True)
    client = Models({}, {}, _TIMEOUT_SECONDS, stored=stored).client(endpoint, "models")
    began = time.monotonic()
    try:
        models = [name(mask(model["id"])).text for model in client.send(None, "GET")["data"]]
    except CallError as error:
        return Connection(ok=False, message=name(mask(str(error)), limit=400).text, models=[])
    except (LookupError, TypeError, AttributeError):
        message = "It answers, but not with a list of models. The URL may lack its /v1."
        return Connection(ok=False, message=message, models=[])
    message = (
        f"Connected in {duration(time.monotonic() - began)}. It serves {pluralize(len(models), 'model')}"
    )
    if models:
        message += ": " + ", ".join(models[:_MOST_MODELS_IN_MESSAGE])
    message += ", …" if len(models) > _MOST_MODELS_IN_MESSAGE else "."
    return Connection(ok=True, message=message, models=models[:_MOST_MODELS])
