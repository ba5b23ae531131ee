"""Puts the server together: its routes, its guard, and how it answers errors."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from msgspec import json
from starlette.exceptions import HTTPException

from ai_eval.server import api, pages
from ai_eval.server.ballots import BallotBox
from ai_eval.server.errors import status_of
from ai_eval.server.guard import Guard
from ai_eval.server.launcher import Launcher
from ai_eval.server.parameters import Services
from ai_eval.server.rendering import compile_templates, render
from ai_eval.server.sessions import Sessions
from ai_eval.server.settings import ServerSettings
from ai_eval.server.workspace import Workspace
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker
from ai_eval.util.version import VERSION

_MOST_PROBLEMS = 20
_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "EVAL_TOKEN, where it is set."}
}


def create_app(settings: ServerSettings, workspace: Workspace) -> FastAPI:
    launcher = Launcher(workspace)
    sessions = Sessions(workspace.folder, settings.token)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(launcher.close)

    app = FastAPI(
        title="ai-eval",
        version=VERSION,
        lifespan=lifespan,
        openapi_url="/api/openapi.json",
        docs_url=None,  # both would load scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = Services(settings, workspace, launcher, BallotBox(workspace), sessions)
    app.add_exception_handler(EvalError, _answer_eval_error)
    app.add_exception_handler(HTTPException, _answer_http_error)
    app.add_exception_handler(RequestValidationError, _answer_invalid_request)
    app.add_middleware(Guard, settings=settings, sessions=sessions, refuse=_answer_eval_error)
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[("ai_eval.server", "static"), ("ai_eval.report", "assets")]))
    description = app.openapi()
    description["components"]["securitySchemes"] = _SECURITY_SCHEMES
    description["security"] = [{"token": []}] if settings.token else []
    compile_templates()
    return app


def _answer_eval_error(request: Request, error: Any) -> Response:
    status = status_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return _error_response(request, error, status, headers)


def _answer_http_error(request: Request, error: Any) -> Response:
    message = "there is nothing at this address" if error.status_code == 404 else str(error.detail).lower()
    return _error_response(request, EvalError(message), error.status_code, error.headers or {})


def _answer_invalid_request(request: Request, error: Any) -> Response:
    """Names the fields that are wrong. FastAPI's own answer would quote the body, which may hold a key."""
    problems = []
    for detail in error.errors()[:_MOST_PROBLEMS]:
        # A location starts with the part of the request, such as "body". That is named only if it is all.
        location = detail["loc"][1:] or detail["loc"]
        field = ".".join(map(str, location))
        problems.append(Problem(f"`{field}`: {detail['msg']}"))
    return _error_response(request, EvalError(*problems), 422, {})


def _error_response(request: Request, error: EvalError, status: int, headers: Mapping[str, str]) -> Response:
    """Returns the error as JSON for the API, and as a page for a browser, with secrets masked in both."""
    problems = error.cleaned(Masker(request.app.state.services.workspace.environ)).problems
    if request.scope["path"].startswith("/api/"):
        return Response(json.encode(api.Refusal(problems)), status, headers, "application/json")
    template = "sign-in.html" if status == 401 else "error.html"
    response = render(request, template, status, problems=problems, code=status)
    response.headers.update(headers)
    return response
