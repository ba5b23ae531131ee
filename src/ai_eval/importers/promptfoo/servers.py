"""Carries over promptfoo's HTTP providers as `http` subjects, if they send JSON and pick from the reply."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ai_eval.core.suite import Http, Place
from ai_eval.importers.promptfoo.environment import ENVIRONMENT_VARIABLE
from ai_eval.importers.promptfoo.prompts import (
    BRACE,
    Prompt,
    note_logic,
    parsed_structure,
    translate_template,
)
from ai_eval.importers.promptfoo.reader import FILE, ConfigNode, ConfigReader, Untranslatable
from ai_eval.importers.promptfoo.templates import VARIABLE, fill_from_case, without_logic
from ai_eval.util.template import map_texts, placeholders, texts_in

_SERVER_ID = re.compile(r"https?(:|$)")
_KNOWN_KEYS = ("url", "method", "headers", "body", "transformResponse", "responseParser")
_HEADERS_WITHOUT_SECRETS = ("content-type", "accept", "accept-language", "user-agent")
_DUMPED_PROMPT = re.compile(r"\{\{\s*prompt\s*\|\s*dump\s*\}\}")
# Matches JavaScript such as `json.choices[0].text`. A `length` is computed, so it is no part of a path.
_PATH_IN_REPLY = re.compile(r"json(?P<steps>(?:\.(?!length\b)[A-Za-z_]\w*|\[\d{1,9}\])*)", re.ASCII)


@dataclass(frozen=True)
class ServerProvider:
    """A provider that is a JSON endpoint. The body of its request is still in promptfoo's syntax."""

    name: str
    request: Http
    variables: list[str]
    """The tests' vars that the body uses. `prompt` is not among them, because it stands for the prompt."""

    def request_with(self, prompt: str) -> Http:
        """Returns the request with the prompt's template in the place of `{{prompt}}`."""

        def insert(text: str) -> str:
            return VARIABLE.sub(lambda match: prompt if match[1] == "prompt" else match[0], text)

        return replace(self.request, body=map_texts(self.request.body, insert))


def translate_server(provider_id: str, options: ConfigNode, reader: ConfigReader) -> ServerProvider | None:
    """Returns the provider if it is an HTTP provider, and None for any other."""
    if not _SERVER_ID.match(provider_id):
        return None
    config = reader.drop_transport_keys(options.mapping("config"), "http", "config")
    # A key such as `auth` or `transformRequest` changes the request, so the rest is of no use without it.
    if unknown := [key for key, value in config.items() if key not in _KNOWN_KEYS and value]:
        raise Untranslatable(f"its `{unknown[0]}` has no equivalent here")
    method = str(config.get("method", "GET")).upper()
    if method not in ("POST", "PUT", "PATCH"):
        raise Untranslatable("only a POST, PUT or PATCH is carried over")
    url = _with_environment_variables(str(config.get("url") or provider_id), "URL", config.place, reader)
    if "@" in url or "?" in url:
        raise Untranslatable("its URL has a login or a query, which may hold a key")
    if not re.fullmatch(r"(https?://|\$\{\w+\})(\$\{\w+\}|[^\s{}])*", url):
        raise Untranslatable("its URL is not written out")
    written_body = _json_body(config)
    body = map_texts(written_body, lambda text: without_logic(text, reader, forbidden="prompt"))
    if body != written_body:
        note_logic(config.place, reader)
    variables = [name for text in texts_in(body) for name in VARIABLE.findall(text) if name != "prompt"]
    path = _path_in_reply(config)
    request = Http(url, body, _headers(config, reader), path, method)
    if env := reader.env_of(options):
        reader.leave_out("`env` for an HTTP provider", f"set {', '.join(env)} yourself", options.place)
    _note_differences(options.place, reader)
    return ServerProvider(str(options.get("label") or "http"), request, variables)


def _with_environment_variables(text: str, what: str, place: Place, reader: ConfigReader) -> str:
    """Rewrites `{{env.NAME}}` as `${NAME}`. A `${NAME}` that is there already is plain text to promptfoo."""
    if re.search(r"\$\{|\{[{%#]", ENVIRONMENT_VARIABLE.sub(" ", text)):
        raise Untranslatable(f"its {what} has another placeholder than " + "{{env.NAME}}")
    for match in ENVIRONMENT_VARIABLE.finditer(text):
        if match["default"] is not None:
            reader.note(f"{match['name']} no longer has a default", place, "Set it before a run.")
    return ENVIRONMENT_VARIABLE.sub(r"${\g<name>}", text)


def _headers(config: ConfigNode, reader: ConfigReader) -> dict[str, str]:
    """Returns the headers. One that is written out may be a key, so it moves to the environment."""
    headers = {}
    for name, value in config.mapping("headers").items():
        text = _with_environment_variables(str(value), f"header {name}", config.place, reader)
        if "${" not in text and name.lower() not in _HEADERS_WITHOUT_SECRETS:
            variable = "HEADER_" + re.sub(r"[^A-Z0-9]", "_", name.upper())
            reader.note(f"the header {name} was not copied", config.place, f"Set {variable} to its value.")
            text = "${" + variable + "}"
        headers[name] = text
    return headers


def _json_body(config: ConfigNode) -> Any:
    body = config.get("body")
    headers = {name.lower(): str(value) for name, value in config.mapping("headers").items()}
    usual_type = "application/x-www-form-urlencoded" if isinstance(body, str) else "application/json"
    if "application/json" not in headers.get("content-type", usual_type):
        raise Untranslatable("its body is not sent as JSON")
    if isinstance(body, str):
        body = parsed_structure(_DUMPED_PROMPT.sub('"{{prompt}}"', body))
    if not isinstance(body, dict | list):
        raise Untranslatable("its `body` is not a JSON object or list before Nunjucks fills it in")
    if any(text.startswith(FILE) for text in texts_in(body)):
        raise Untranslatable("its `body` names a file")
    return body


def _path_in_reply(config: ConfigNode) -> str:
    code = str(config.get("transformResponse") or config.get("responseParser") or "json")
    if not (match := _PATH_IN_REPLY.fullmatch(code.strip())):
        raise Untranslatable("its `transformResponse` is more code than a path such as json.answer")
    return "$" + match["steps"]


def _note_differences(place: Place, reader: ConfigReader) -> None:
    message = "an HTTP reply is now an error if it has an error status, is not JSON or lacks the `path`"
    reader.note(message, place)
    message = "an HTTP provider's output that is an object is graded whole, with a space after `:` and `,`"
    reader.note(message, place, "To grade one field, such as `output`, name it in `path`.")


def http_subjects(
    servers: list[ServerProvider], prompts: list[Prompt], cases: list[dict[str, Any]], reader: ConfigReader
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a title and the keys of a module for each server and prompt. No matrix can vary a body."""
    for server, prompt in itertools.product(servers, prompts):
        if not isinstance(prompt.template, str):
            why = "it is a list of messages"
            reader.leave_out(f"the prompt {prompt.name} for {server.name}", why, reader.place)
            continue
        request = server.request_with(prompt.template)
        sent = (fill_from_case(text, case) for text in texts_in(request.body) for case in cases)
        if any(parsed_structure(text) is not None for text in sent):
            why = "promptfoo unpacks it, and the module sends it as text"
            reader.leave_out(f"JSON in a text of the body for {server.name}", why, reader.place)
        body = translate_template(request.body)
        title = server.name if len(prompts) == 1 else f"{server.name} {prompt.name}"
        params = {BRACE: "{"} if BRACE in placeholders(body) else {}
        if reader.has_python_assertions:  # They find the prompt in their context.
            params["prompt"] = prompt.template
        yield title, {"http": vars(request) | {"body": body}, "params": params}
