"""Tests a stored endpoint, with the same client that a run would use."""

import time
from dataclasses import dataclass

from ai_eval.core.errors import CallError, RequestError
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
    """Asks the endpoint for its list of models, and whether it takes the key. Neither costs anything."""
    mask = Masker(workspace.environ)
    stored = stored_endpoints(workspace.folder, workspace.environ, mask, only=True)
    catalog = Models({}, {}, _TIMEOUT_SECONDS, stored=stored)
    began = time.monotonic()
    try:
        ids = [model["id"] for model in catalog.client(endpoint, "models").send(None, "GET")["data"]]
        models = [name(mask(id)).text for id in ids]
        _check_key(catalog, endpoint, ids[0] if ids else "")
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


def _check_key(catalog: Models, endpoint: str, model: str) -> None:
    """Raises if a chat request is turned away for its key, which a list of models may not ask for.

    The request has no messages, so it is refused in any case, and no model runs.
    """
    try:
        catalog.client(endpoint, "chat/completions").send({"model": model})
    except CallError as error:
        if isinstance(error, RequestError) and error.status in (401, 403):
            raise
