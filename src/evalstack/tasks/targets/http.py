"""An HTTP service."""

import json
import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalstack.core.cases import Fields, as_text, excerpt
from evalstack.core.errors import CaseError, listed
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import check_path, steps, value_at, values_along
from evalstack.core.messages.answers import unwrapped
from evalstack.core.messages.endings import refuse_bad_ending
from evalstack.core.messages.failures import has_no_answer, lone_error, reported_error
from evalstack.core.messages.made_calls import with_logged_calls
from evalstack.core.messages.wrappers import wrapped_items
from evalstack.core.options import Headers, Url
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.settings_secrets import hashed_address, hashed_headers, hashed_settings
from evalstack.core.templating import templates
from evalstack.core.versions import Lineage, Version
from evalstack.models.calls.http_services import Exchange, Reply
from evalstack.models.gateway import Session
from evalstack.models.model import Limits
from evalstack.tasks.targets import streams
from evalstack.tasks.targets.base import LiveTarget
from evalstack.tasks.targets.stray_calls import refuse_calls_elsewhere, without_calls_at

_EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_FRAMES = re.compile(r'\s*(?:(?:(?:event|id|retry)?:.*\n\s*)*+data:.*\n\r?\n|0:".*"\n|f:\{"messageId")')
_ABSENT = object()


def _body(given: Any) -> Any:
    """JSON text is parsed before any case's text comes in, so that none can break it."""
    given = structure(given)
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")) and not templates.is_one_expression(given):
        raise ValueError('Write `body` as a mapping, such as {q: "{{ input }}"}. It is sent as JSON.')
    return given


class Http(Limits):
    """A request for each case. Passing faults are tried again, and a redirect is not followed."""

    url: Url = Field(description="Templates in its path and query are percent-encoded.")
    method: Annotated[Literal["POST", "GET", "PUT", "PATCH"], BeforeValidator(lambda name: str(name).upper())] = Field(
        "POST", description="The HTTP method."
    )
    headers: Headers = Field(
        {},
        description="Their values are not stored. All but credentials, trace ids and session ids count in the version.",
    )
    body: Annotated[Any, BeforeValidator(_body)] = Field(
        None,
        description="Sent as JSON. A text in it may be a template. By default, the case's `input` under that name, "
        "and in a conversation also `messages` and `session`.",
    )
    fields: dict[str, Annotated[str, AfterValidator(check_path)]] = Field(
        {},
        description="Paths into the reply, or into each event of a stream, for `output`, `contexts`, `tool_calls` or "
        "any other field: `data.answer`.",
    )

    @model_validator(mode="after")
    def _fixed_host(self) -> Self:
        if "{" in self.url.split("/")[2] or "{%" in self.url:
            raise ValueError("Only the path and query of `url` may hold `{{ ... }}`: data must not choose the host.")
        self.names()
        return self

    @property
    def sent_body(self) -> Any:
        return {"input": "{{ input }}"} if self.body is None and self.method != "GET" else self.body

    def plain_headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def names(self) -> frozenset[str]:
        return templates.names_in([self.url, self.sent_body, self.plain_headers()])


class HttpTarget(LiveTarget):
    """An HTTP service. It is called afresh in every run, unless `version` is set."""

    http: Http = Field(description="The request, and where the reply has its answer.")

    @cached_property
    def lineage(self) -> Lineage:
        http = self.http
        request = {
            "url": hashed_address(http.url),
            "method": http.method,
            "body": hashed_settings(http.sent_body),
            **hashed_headers(http.headers),
        }
        return Lineage(Version("target", {"http": request | {"fields": http.fields}, "version": self.version}))

    @property
    def width(self) -> int:
        return self.http.concurrency

    def required(self) -> frozenset[str]:
        return self.http.names()

    def for_conversation(self) -> Self:
        if self.http.body is not None or self.http.method == "GET":
            return self
        body = {"input": "{{ input }}", "messages": "{{ messages }}", "session": "{{ session }}"}
        return type(self)(http=self.http.model_copy(update={"body": body}), version=self.version)

    def as_sent(self) -> object:
        return self.http.url, self.http.headers, self.http.sent_body

    def provides(self) -> frozenset[str]:
        return frozenset({"output", "latency_ms", "first_token_ms", *self.http.fields})

    async def produce(self, case: Fields, session: Session) -> Fields:
        http = self.http
        url = _EXPRESSION.sub(lambda found: _segment(templates.render(found[0], case)), http.url)
        headers = {name: as_text(value) for name, value in templates.render(http.plain_headers(), case).items()}
        exchange = Exchange(http.method, url, headers, templates.render(http.sent_body, case))
        reply = await session.gateway.http_services.send(secrets.without_credentials(http.url), http, exchange)
        fields = streams.joined(reply, http.fields) if streams.is_stream(reply) else self._fields(reply, case)
        answered = with_logged_calls(unwrapped(fields, case), case)
        return {"latency_ms": reply.latency_ms, "first_token_ms": reply.latency_ms, **answered}

    def _fields(self, received: Reply, case: Fields) -> dict[str, Any]:
        text, is_json = received.text, received.media_type.endswith("json")
        takes_the_whole = self.http.fields in ({}, {"output": "$"})
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            _refuse_unannounced_stream(text, received.media_type)
            if not takes_the_whole or text.lstrip().lower().startswith(("<!doctype", "<html")) or not text:
                raise CaseError(f'The reply is not JSON: "{excerpt(secrets.scrub(text))}".') from None
            return {"output": text}
        is_encoded = isinstance(reply, dict | list) or (is_json and isinstance(reply, str | None))
        if takes_the_whole and not is_encoded:  # parsing would turn 1.10 into 1.1
            return {"output": text.strip()}
        is_mapping = isinstance(reply, dict) and (isinstance(reply.get("output"), str) or wrapped_items(reply) is None)
        paths = {"output": "output" if is_mapping else "$"} | self.http.fields
        fields = {name: value_at(reply, path, _ABSENT) for name, path in paths.items()}
        if fields.get("tool_calls") is _ABSENT:
            refuse_calls_elsewhere(received.content, paths["tool_calls"])
            fields |= without_calls_at(paths["tool_calls"], reply)  # services leave it out when no tool was called
        if fields.get("tool_calls", []) is None:
            fields["tool_calls"] = []
        if fields["output"] is None and fields.get("tool_calls"):
            fields["output"] = ""
        _refuse_failure(reply, paths, case, is_answered=not has_no_answer(fields))
        for name, value in fields.items():
            if value is _ABSENT or (name == "output" and value is None):
                has = f" It has: {listed(reply)}." if isinstance(reply, dict) else ""
                raise CaseError(f"The reply has nothing at `{paths[name]}`.{has} Set `fields: {{{name}: ...}}`.")
        return fields


def _refuse_failure(reply: Any, paths: dict[str, str], case: Fields, *, is_answered: bool) -> None:
    """A service reports it at the top of its reply, in any object on the way to the answer, or in place of that."""
    if is_answered and "error" in steps(paths["output"]):
        return
    scored = {key for path in paths.values() for key in steps(path)[-1:]} - {"error"}
    holders = values_along(reply, paths["output"])
    on_the_way = scored | set(steps(paths["output"])) - {"error"}
    for holder in (*holders, value_at(reply, paths["output"])):
        if error := lone_error(holder, on_the_way, case) if is_answered else reported_error(holder, scored):
            raise CaseError(f'The reply has an error and no answer: "{excerpt(secrets.scrub(error))}".')
    for holder in holders:
        refuse_bad_ending(holder, is_empty=not is_answered, scored=scored)


def _refuse_unannounced_stream(text: str, media_type: str) -> None:
    """Its frames would otherwise be scored as the answer."""
    if _FRAMES.match(text) or (media_type.endswith("json") and isinstance(structure(text.partition("\n")[0]), dict)):
        raise CaseError(
            f"The reply looks like a stream, but its content type is {media_type}. "
            "Have the service send it as text/event-stream or application/x-ndjson."
        )


def _segment(value: Any) -> str:
    if (text := as_text(value)) in (".", ".."):
        raise CaseError(f"`{text}` cannot stand in an address: it would lead to another path.")
    return quote(text, safe="")
