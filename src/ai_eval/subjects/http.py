"""Any JSON endpoint. It is the thing under test, so its replies are never recorded or reused."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from ai_eval.core.errors import CallError, RefusedError
from ai_eval.core.suite import Http
from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.state import TrialContext
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import follow, parse_path
from ai_eval.util.secrets import Masker
from ai_eval.util.template import VARIABLE, fill, fill_json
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
    """A JSON endpoint as a suite's `task`. The output is the value at `path` of its reply.

    `url` and `body` may hold placeholders such as `{input}`; `url` and `headers` may hold `${VARIABLE}`.
    """
    return Http(url, body, headers or {}, path, method)


class HttpSubject:
    def __init__(
        self, http: Http, environ: Mapping[str, str], mask: Masker, timeout: float, live: bool
    ) -> None:
        self._http = http
        try:
            self._path = parse_path(http.path)
        except ValueError as error:
            raise EvalError(Problem(str(error), fix="Write it like choices[0].text.")) from None
        if http.method == "GET" and http.body is not None:
            raise EvalError(Problem("a GET request has no `body`", fix="Put {input} in the `url`."))
        self._body = {"input": "{input}"} if http.body is None and http.method != "GET" else http.body
        if unset := [
            name for name in VARIABLE.findall(str([http.url, http.headers])) if not environ.get(name)
        ]:
            if live:
                raise EvalError(Problem(f"the variable {unset[0]} is not set", fix="`http` needs it."))
            return

        def expand(text: str) -> str:
            return VARIABLE.sub(lambda match: environ[match[1]].strip(), text)

        mask.add(environ[name].strip() for name in VARIABLE.findall(str(http.headers)))
        self._url = expand(http.url)
        check_url(self._url)
        if "{" in urlsplit(self._url).netloc:  # a case must not be able to send the headers elsewhere
            raise EvalError(Problem("the host of `url` can't be a placeholder", fix="Use ${VARIABLE}."))
        if live:
            from ai_eval.models.http import JsonClient

            headers = {name: expand(value) for name, value in http.headers.items()}
            self._client = JsonClient(self._url, headers, timeout, "Check `headers`.")

    def check(self, case: PlannedCase) -> None:
        case.require_placeholder([self._http.url, self._body], "the request")

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        values = case.template_values()
        url = fill(self._url, values, lambda value: quote(text_of(value), safe=""))
        send = partial(self._client.send, to_json(fill_json(self._body, values)), self._http.method, url)
        try:
            reply = send()
        except RefusedError as error:
            if url == self._url:
                raise
            raise CallError(str(error)) from None  # each case has its own address, so the others may work
        try:
            return follow(reply, self._path)
        except LookupError as missing:
            raise CallError(f"the reply has no {missing}: {quote_briefly(reply, 10_000)}") from None
