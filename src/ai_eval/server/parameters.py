"""The parameters that both the API's routes and the pages take."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from ai_eval.server.ballots import BallotBox
from ai_eval.server.launcher import Launcher
from ai_eval.server.sessions import Sessions
from ai_eval.server.settings import ServerSettings
from ai_eval.server.workspace import Workspace


@dataclass(frozen=True)
class Services:
    """The objects that live as long as the server, and that its routes use."""

    settings: ServerSettings
    workspace: Workspace
    launcher: Launcher
    ballots: BallotBox
    sessions: Sessions


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


InjectedServices = Annotated[Services, Depends(_get_services)]
MayReplace = Annotated[
    str | None,
    Query(description="The one name in use that may be replaced; empty for none. Left out, any may."),
]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Search = Annotated[str, Query(max_length=200, description="Words that must all occur.")]
Side = Annotated[str, Query(description="A run's id, or one of its `side`s, such as `ID.0`.")]
State = Literal["", "pass", "fail", "error", "unfinished", "altered"]
RunCount = Annotated[int, Query(ge=1, le=1000, description="How many of the newest runs.")]
SuitePosition = Annotated[
    int, Query(ge=-1, le=10**6, description="A suite's position in the run; -1 for all.")
]
