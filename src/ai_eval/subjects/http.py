"""A JSON endpoint as a subject. It is the thing under test, so its replies are never recorded or reused."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from ai_eval.core.errors import CallError
from ai_eval.core.failures import Remedy
from ai_eval.core.suite import Http
from ai_eval.subjects.kind import SubjectKind, SubjectResources
from ai_eval.subjects.turn_placeholders import HISTORY_PLACEHOLDERS, require_history, values_for_turn
from ai_eval.trial.plan import PlannedCase, Subject
from ai_eval.trial.state import TrialContext
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.json_schema import TEXT, Schema, closed_object, described
from ai_eval.util.jsonpath import follow, parse_path
from ai_eval.util.template import VARIABLE, fill, fill_json, placeholders
from ai_eval.util.urls import check_url
from ai_eval.util.values import quote_briefly, text_of, to_json


def http(
    url: str,
    *,
    body: Any = None,
    headers: Mapping[str, str] | None = None,
    path: str = "$",
    method: str = "POST",
) -> Http:
    """Returns a JSON endpoint to use as a suite's `task`. The output is the value at `path` of its reply.

    `url` and `body` may hold placeholders such as `{input}`; `url` and `headers` may hold `${VARIABLE}`.
    A conversation also fills `{messages}`, `{history}` and `{thread_id}`, the last in `headers` too.
    """
    return Http(url, body, headers or {}, path, method)


class HttpSubject:
    """Sends one request for each case, and picks the output out of the JSON reply."""

    def __init__(self, http: Http, resources: SubjectResources) -> None:
        self._http = http
        try:
            self._path = parse_path(http.path)
        except ValueError as error:
            raise EvalError(Problem(str(error), fix="Write it like choices[0].text.")) from None
        if http.method == "GET" and http.body is not None:
            raise EvalError(Problem("a GET request has no `body`", fix="Put {input} in the `url`."))
        self._body = http.body
        if http.body is None and http.method != "GET":
            self._body = {"input": "{input}"}
        variables = VARIABLE.findall(str([http.url, http.headers]))
        unset = [name for name in variables if not resources.environ.get(name)]
        if not unset:
            self._prepare_client(resources)
        elif resources.live:
            raise EvalError(Problem(f"the variable {unset[0]} is not set", fix="`http` needs it."))

    def _prepare_client(self, resources: SubjectResources) -> None:
        """Fills in the variables and checks the URL. Only a live run gets a client."""
        environ = resources.environ

        def expand(text: str) -> str:
            return VARIABLE.sub(lambda match: environ[match[1]].strip(), text)

        resources.mask.add(environ[name].strip() for name in VARIABLE.findall(str(self._http.headers)))
        self._url = expand(self._http.url)
        check_url(self._url)
        if "{" in urlsplit(self._url).netloc:  # A case must not be able to send the headers elsewhere.
            raise EvalError(Problem("the host of `url` can't be a placeholder", fix="Use ${VARIABLE}."))
        if resources.live:
            from ai_eval.models.http import JsonClient

            self._headers = {name: expand(value) for name, value in self._http.headers.items()}
            self._client = JsonClient(self._url, self._headers, resources.timeout, "Check `headers`.")

    def check(self, case: PlannedCase) -> None:
        case.require_placeholder([self._http.url, self._body], "the request")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        return self._request(case.template_values())

    def _request(self, values: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Any:
        from ai_eval.patches.wire.exchange import unwatched

        url = fill(self._url, values, lambda value: quote(text_of(value), safe=""))
        body = to_json(fill_json(self._body, values))
        try:
            with unwatched():
                reply = self._client.send(body, self._http.method, url, headers)
        except CallError as error:
            if url == self._url or error.failure.remedy is not Remedy.STOP_UNLESS_WORKED:
                raise
            # Each case has its own URL, so only this trial fails, and the run goes on.
            raise CallError(str(error)) from None
        try:
            return follow(reply, self._path)
        except LookupError as missing:
            raise CallError(f"the reply has no {missing}: {quote_briefly(reply, 10_000)}") from None


class HttpInConversation(HttpSubject):
    """Sends one request for each turn, with the messages so far or with the id of their thread."""

    def __init__(self, http: Http, resources: SubjectResources) -> None:
        super().__init__(http, resources)
        names = placeholders([http.url, self._body]) | (placeholders(http.headers) & {"thread_id"})
        require_history(names, "the request")
        if names.isdisjoint({"input", "messages"}):
            message = "the request has no placeholder for the user's new message"
            raise EvalError(Problem(message, fix="Put {input} in its `body` or `url`."))

    def check(self, case: PlannedCase) -> None:
        """The conversation fills the request, so any case will do."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        values = values_for_turn(case)
        # Headers take nothing that a case or a model wrote.
        return self._request(values, fill(self._headers, {"thread_id": values["thread_id"]}))


class HttpKind(SubjectKind[Http]):
    """The subject that `http:` or `task=http(...)` gives."""

    key = "http"
    filled_by_conversation = HISTORY_PLACEHOLDERS
    replay_problem = Problem(
        "an `http` subject can't be replayed",
        fix="It is the thing under test, not a model. Leave this module out.",
    )

    def matches(self, task: object) -> bool:
        return isinstance(task, Http)

    def schema(self) -> dict[str, Schema]:
        texts_by_name = {"type": "object", "additionalProperties": {"type": "string"}}
        properties = {
            "url": described("It may hold placeholders and ${VARIABLES}.", TEXT),
            "method": {"enum": ["POST", "PUT", "PATCH", "GET"]},
            "headers": described("Values may hold ${VARIABLES}.", texts_by_name),
            "body": described('JSON with placeholders; by default {"input": "{input}"}.', {}),
            "path": described("Where the output is in the reply, such as choices[0].text.", TEXT),
        }
        request = closed_object(properties, required=["url"])
        return {"http": described("A JSON endpoint, in place of `model`.", request)}

    def build(self, spec: Http, resources: SubjectResources) -> Subject:
        return HttpSubject(spec, resources)

    def build_for_conversation(self, spec: Http, resources: SubjectResources) -> Subject:
        return HttpInConversation(spec, resources)

    def from_module(self, module: Mapping[str, Any]) -> Http:
        return Http(**module["http"])

    def to_module(self, spec: Http) -> dict[str, Any]:
        return {"http": {name: value for name, value in vars(spec).items() if value is not None}}

    def templates(self, spec: Http, param_sources: Sequence[Mapping[str, Any]]) -> list[Any]:
        return [spec.url, spec.body]
