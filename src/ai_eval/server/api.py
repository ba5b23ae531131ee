"""The routes of the JSON API. The pages only read, so their forms are sent here too.

A route's name and docstring are published: in the OpenAPI description, and on the page at `/api`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from ai_eval.core.settings import MAX_REPEATS
from ai_eval.report.formats import FORMATS
from ai_eval.runner.persistence import reportable
from ai_eval.server.ballots import Ballot, Reveal
from ai_eval.server.comparison import compare
from ai_eval.server.comparison_parts import Compared
from ai_eval.server.connection import Connection, try_endpoint
from ai_eval.server.errors import ConflictError, NotFoundError, UnauthorizedError
from ai_eval.server.guard import came_over_tls, matches_secret
from ai_eval.server.leaderboard import Leaderboard, leaderboard
from ai_eval.server.listing import ListedRun, list_runs, listed_run
from ai_eval.server.paging import Page
from ai_eval.server.parameters import (
    InjectedServices,
    MayReplace,
    PageNumber,
    RunCount,
    Search,
    Side,
    State,
    SuitePosition,
)
from ai_eval.server.run_view import ALL_SUITES, Cases
from ai_eval.server.sessions import COOKIE, SESSION_SECONDS
from ai_eval.server.sides import pair_sides
from ai_eval.server.suites import import_suite
from ai_eval.server.trends import Trend, trend
from ai_eval.store.database import StoreError
from ai_eval.store.endpoints import NAME_PATTERN, Endpoints, ListedEndpoint
from ai_eval.store.suites import Launch, StoredSuite, StoredSuites
from ai_eval.store.votes import VotedSide
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.json_pieces import CHUNK_BYTES

_ENDING_AND_MEDIA_TYPE = {
    "json": ("json", "application/json"),
    "markdown": ("md", "text/markdown"),
    "html": ("html", "text/html"),
    "junit": ("xml", "application/xml"),
    "csv": ("csv", "text/csv"),
}
_RUN_DOCUMENT = {"type": "object", "description": "What `ai-eval --json` writes: see schema/run.schema.json."}

Text = Annotated[str, Field(min_length=1, max_length=2000)]


@dataclass(frozen=True)
class Refusal:
    """The answer to a request that can't be carried out."""

    problems: list[Problem]


class _RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewRun(_RequestBody):
    suite: Text
    model: Text | None = None
    endpoint: Text | None = None
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)] | None = None
    baseline: Text | None = None


class NewSuite(_RequestBody):
    text: Annotated[str, Field(min_length=1)]
    file_name: Annotated[Text, Field(description="Its ending gives the format.")] = "suite.eval.yaml"


class NewEndpoint(_RequestBody):
    name: Annotated[Text, Field(examples=["staging"], json_schema_extra={"pattern": f"^{NAME_PATTERN}$"})]
    base_url: Annotated[
        Text, Field(examples=["http://127.0.0.1:8080/v1"], json_schema_extra={"format": "uri"})
    ]
    key: Annotated[str, Field(max_length=8000)] | None = Field(
        None, description="Left out, the stored key is kept unless the URL changes. Empty removes it."
    )


class NewBallot(_RequestBody):
    a: Text
    b: Text


class NewVote(_RequestBody):
    choice: VotedSide


class NewSession(_RequestBody):
    token: Text


router = APIRouter(prefix="/api", responses={"4XX": {"model": Refusal}, 503: {"model": Refusal}})


@router.get("/runs")
def list_stored_runs(
    services: InjectedServices,
    page: PageNumber = 1,
    state: State = "",
    suite: str = "",
    search: Annotated[str, Query(max_length=200, description="Part of an id or branch, or a commit.")] = "",
) -> Page[ListedRun]:
    """The runs, the newest first."""
    return list_runs(services.workspace, page, state, suite, search)


@router.post("/runs", status_code=202)
def start_run(services: InjectedServices, body: NewRun) -> ListedRun:
    """Start a run of a stored suite."""
    model = (body.model or "").strip() or None
    run_id = services.launcher.start(Launch(**body.model_dump(exclude={"model"}), model=model))
    return get_run(services, run_id)


@router.post(
    "/uploads",
    status_code=201,
    responses={200: {"model": ListedRun, "description": "It was stored already."}},
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/json": {"schema": _RUN_DOCUMENT}}}
    },
)
async def upload_run(services: InjectedServices, request: Request, response: Response) -> ListedRun:
    """Add a finished run's document to the history."""
    with SpooledTemporaryFile(CHUNK_BYTES) as document:
        try:
            async for piece in request.stream():
                document.write(piece)
            document.seek(0)
        except OSError as error:
            problem = Problem(f"the server can't hold the upload: {error.strerror}", fix="Check its TMPDIR.")
            raise StoreError(problem) from None
        id, is_new = await run_in_threadpool(services.workspace.upload, document)
    response.status_code = 201 if is_new else 200
    return await run_in_threadpool(get_run, services, id)


@router.get("/runs/{id}")
def get_run(services: InjectedServices, id: str) -> ListedRun:
    """A run's state, progress and means."""
    return replace(listed_run(services.workspace.entry(id)), waiting=services.launcher.waiting(id))


@router.get("/runs/{id}/cases")
def list_cases(
    services: InjectedServices,
    id: str,
    page: PageNumber = 1,
    suite: SuitePosition = ALL_SUITES,
    outcome: str = "",
    search: Search = "",
    case: str = "",
) -> Cases:
    """A run's cases with their dumps, the worst first."""
    return services.workspace.run_view(id).cases(page, suite, outcome, search, case)


@router.get(
    "/runs/{id}/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for _, media_type in _ENDING_AND_MEDIA_TYPE.values()}}},
)
def export_run(
    services: InjectedServices,
    id: str,
    format: Annotated[str, Query(json_schema_extra={"enum": [*FORMATS]})] = "json",
) -> Response:
    """A run as a file, in any format of `ai-eval export`."""
    if format not in FORMATS:
        raise EvalError(Problem(f"there is no format '{format}'", fix=choose_from(format, FORMATS)))
    run = reportable(services.workspace.run(id))
    _, render = FORMATS[format]
    ending, media_type = _ENDING_AND_MEDIA_TYPE.get(format, (format, "text/plain"))
    headers = {"Content-Disposition": f'attachment; filename="{run.id}.{ending}"'}
    return StreamingResponse(_in_chunks(render(run)), media_type=media_type, headers=headers)


def _in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joins small pieces, since each one that is sent costs a switch of threads."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


@router.post("/runs/{id}/cancel")
def cancel_run(services: InjectedServices, id: str) -> ListedRun:
    """Stop a run that was started here. Its finished trials are kept."""
    services.launcher.cancel(id)
    return get_run(services, id)


@router.post("/runs/{id}/resume", status_code=202)
def resume_run(services: InjectedServices, id: str) -> ListedRun:
    """Make the trials that an interrupted run lacks."""
    services.launcher.resume(id)
    return get_run(services, id)


@router.get("/comparison")
def compare_sides(
    services: InjectedServices, a: Side, b: Side, page: PageNumber = 1, outcome: str = "", search: Search = ""
) -> Compared:
    """Two runs or variants, side by side."""
    pairs, unmatched = pair_sides(services.workspace, a, b)
    return compare(pairs, unmatched, page, outcome, search)


@router.get("/history")
def get_history(services: InjectedServices, suite: str, branch: str = "", runs: RunCount = 50) -> Trend:
    """A suite's metrics run by run, and its flakiest cases."""
    return trend(services.workspace, suite, branch, runs)


@router.get("/suites")
def list_suites(services: InjectedServices) -> list[StoredSuite]:
    """The stored suites."""
    with services.workspace.store() as store:
        return StoredSuites(store).all()


@router.post("/suites")
def store_suite(services: InjectedServices, body: NewSuite, may_replace: MayReplace = None) -> StoredSuite:
    """Check a data module and store it, in place of any suite of its name."""
    with services.workspace.store() as store:
        return import_suite(store, services.workspace.settings, body.file_name, body.text, may_replace)


@router.delete("/suites", status_code=204)
def remove_suite(services: InjectedServices, name: str) -> None:
    """Remove a stored suite. Its runs stay."""
    with services.workspace.store() as store:
        if not StoredSuites(store).remove(name):
            raise NotFoundError(f"there is no stored suite '{name}'")


@router.get("/endpoints")
def list_endpoints(services: InjectedServices) -> list[ListedEndpoint]:
    """The stored endpoints. A key is never shown."""
    with services.workspace.store() as store:
        return Endpoints(store, {}).all()


@router.post("/endpoints")
def store_endpoint(
    services: InjectedServices, body: NewEndpoint, may_replace: MayReplace = None
) -> ListedEndpoint:
    """Add an endpoint or change one. A new URL drops the stored key."""
    with services.workspace.store() as store:
        endpoints = Endpoints(store, services.workspace.environ)
        if may_replace not in (None, body.name) and endpoints.get(body.name):
            fix = "Choose another name, or press Change beside that endpoint."
            raise ConflictError(Problem(f"an endpoint named '{body.name}' is stored already", fix=fix))
        return endpoints.put(body.name, body.base_url, body.key)


@router.delete("/endpoints/{name}", status_code=204)
def remove_endpoint(services: InjectedServices, name: str) -> None:
    """Remove an endpoint and its key."""
    _require_endpoint(services, name)
    with services.workspace.store() as store:
        Endpoints(store, {}).remove(name)


@router.post("/endpoints/{name}/test")
def test_endpoint(services: InjectedServices, name: str) -> Connection:
    """Ask an endpoint for its models, and whether it takes its key."""
    _require_endpoint(services, name)
    return try_endpoint(services.workspace, name)


def _require_endpoint(services: InjectedServices, name: str) -> None:
    if all(endpoint.name != name for endpoint in list_endpoints(services)):
        raise NotFoundError(f"there is no stored endpoint '{name}'")


@router.post("/ballots", status_code=201)
def draw_ballot(services: InjectedServices, body: NewBallot) -> Ballot:
    """Two outputs for one case, unnamed and in random order."""
    return services.ballots.draw(body.a, body.b)


@router.post("/ballots/{id}/vote")
def cast_vote(services: InjectedServices, id: str, body: NewVote) -> Reveal:
    """Vote, and learn whose output was whose."""
    return services.ballots.cast(id, body.choice)


@router.get("/leaderboard")
def get_leaderboard(services: InjectedServices, suite: str) -> Leaderboard:
    """A suite's ratings from people's votes, those from its judge's, and how far the two agree."""
    return leaderboard(services.workspace, suite)


@router.post("/session", status_code=204)
def sign_in(services: InjectedServices, body: NewSession, request: Request, response: Response) -> None:
    """Trade the token for a browser's cookie."""
    if not matches_secret(body.token.strip(), services.settings.token):
        raise UnauthorizedError("that is not this server's token")
    is_secure = came_over_tls(request)
    session = services.sessions.begin()
    response.set_cookie(
        COOKIE, session, max_age=SESSION_SECONDS, httponly=True, samesite="lax", secure=is_secure
    )


@router.delete("/session", status_code=204)
def sign_out(services: InjectedServices, request: Request, response: Response) -> None:
    """Drop that cookie. No copy of it works afterwards."""
    services.sessions.end(request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)
