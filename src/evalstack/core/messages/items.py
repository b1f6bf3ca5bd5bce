"""One item of a logged conversation: who speaks, and all that they say, call and return."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from evalstack.core.cases import as_list, as_text, excerpt
from evalstack.core.messages.keys import Logged, first, first_text, plain_keys, snake_case
from evalstack.core.messages.media import media_in
from evalstack.core.messages.model import Attachment, Image, Piece, Role, ToolCall, ToolResult, UnknownForm
from evalstack.core.messages.parts import CALLS, RESULTS, SILENT, call_with_result, pieces_of, result_of

_NAMES: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer"),
    "assistant": ("assistant", "ai", "model", "gpt", "bot", "chatbot", "agent"),
    "tool": ("tool", "function", "ipython", "observation"),
}
ROLES: dict[str, Role] = {name: role for role, names in _NAMES.items() for name in names}
_CONTENT = ("parts", "content", "text", "value")
_CALL_LISTS = ("tool_calls", "invalid_tool_calls", "function_call", "tool_invocations", "tools_called")
_BESIDE_CONTENT = ("refusal", "audio", "images", "experimental_attachments")
_READ_KEYS = frozenset({*_CONTENT, *_CALL_LISTS, *_BESIDE_CONTENT})
_PLAIN_KEYS = frozenset({"role", "content"})
_WRAPPING_KEYS = frozenset({"lc", "data", "message", "jsonrpc"})
_MAY_HOLD_CALLS = re.compile(r"tool|function|call|action")
_HOLD_NO_CALLS = frozenset({"tools", "functions", "tool_choice", "tool_call_chunks", "caller"})


class Item(NamedTuple):
    """One logged item, read but not yet joined with its neighbours into messages."""

    role: Role
    pieces: list[Piece]
    name: str | None = None
    is_part: bool = False  # it was logged by itself, and is no turn unless it says or does something

    @property
    def is_users_turn(self) -> bool:
        """Several providers log a tool's result under the user's role."""
        return self.role == "user" and any(not isinstance(piece, ToolCall | ToolResult) for piece in self.pieces)


def read_item(raw: Any) -> Item:
    """Read one item of a log, in any known form. Raises UnknownForm where it is in none."""
    match raw:
        case dict():
            pass
        case [str(role), content] if role.lower() in ROLES:  # LangChain's pairs
            raw = {"role": role, "content": content}
        case list():
            raise UnknownForm(f"It is a list, where one message should be: `{excerpt(as_text(raw), 60)}`.")
        case _:
            return Item("user", pieces_of(raw))
    logged = _unwrapped(plain_keys(raw))
    if is_bare_part(logged):
        return Item("assistant", pieces_of(dict(logged)), is_part=True)
    role = _role(logged)
    if role == "tool":
        return Item(role, _results(logged))
    if logged.keys() <= _PLAIN_KEYS:  # as in most messages, nothing stands beside the content
        return Item(role, pieces_of(logged.get("content")))
    _refuse_hidden_content(logged)
    run_by_server = plain_keys(logged.get("additional_kwargs")).get("tool_outputs")  # LangChain's, for OpenAI's tools
    pieces = [*pieces_of(run_by_server), *pieces_of(first(logged, *_CONTENT))]
    pieces += () if logged.keys().isdisjoint(_BESIDE_CONTENT) else _beside_content(logged)
    return Item(role, _with_listed_calls(pieces, logged), first_text(logged, "name"))


def is_bare_part(logged: Logged) -> bool:
    """Whether a call, a result or a thought was logged as an item of its own, as OpenAI's Responses API does."""
    if "type" not in logged:
        return False
    kind = snake_case(as_text(logged["type"]))
    return kind != "function" and (kind in CALLS or kind in RESULTS or kind in SILENT)


def _unwrapped(logged: Logged) -> Logged:
    if _WRAPPING_KEYS.isdisjoint(logged) and not isinstance(logged.get("content"), dict):
        return logged
    match logged:
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)}:  # LangChain's `dumpd`
            return {"type": class_name, **plain_keys(fields)}
        case {"type": kind, "data": dict(fields)} if "content" in fields:  # and its `messages_to_dict`
            return {"type": kind, **plain_keys(fields)}
        case {"message": {"role": _} as message} | {"content": {"role": _} as message}:  # a reply, or an event
            return plain_keys(message)
        case {"jsonrpc": _, "method": "tools/call", "params": dict(params)}:  # MCP's own requests and replies
            return {**params, "type": "tool_call", "id": logged.get("id")}
        case {"jsonrpc": _, "result": dict(result)}:
            return {**plain_keys(result), "type": "tool_result", "id": logged.get("id")}
        case {"jsonrpc": _, "error": _}:
            return {**logged, "type": "tool_error"}
    return logged


def _role(logged: Logged) -> Role:
    given = first_text(logged, "role", "from", "type")
    if given is None and logged.keys() & {"content", "parts"}:
        return "assistant" if logged.keys() & {*_CALL_LISTS} else "user"
    if given is None:
        raise UnknownForm(f"It has no `role` and `content`: `{excerpt(as_text(dict(logged)), 60)}`.")
    if (role := _role_named(given)) is None:
        raise UnknownForm(f"It is of the unknown {'role' if 'role' in logged else 'kind'} `{excerpt(given, 40)}`.")
    return role


@lru_cache(maxsize=64)
def _role_named(name: str) -> Role | None:
    return ROLES.get(re.sub("message(chunk)?$", "", name.strip().lower()))


def _results(logged: Logged) -> list[Piece]:
    """A tool's message is one result, unless its parts are results themselves."""
    content = first(logged, *_CONTENT)
    if not isinstance(content, str) and any(map(_is_about_a_call, as_list(content))):
        return pieces_of(content)
    own = {key: value for key, value in logged.items() if key != "id"}  # the message's id, not the call's
    return [result_of(own if content is None else {**own, "content": content})]


def _is_about_a_call(raw: Any) -> bool:
    part = plain_keys(raw)
    kinds = {snake_case(as_text(part["type"]))} if "type" in part else part.keys()
    return not RESULTS.isdisjoint(kinds) or "tool_approval_response" in kinds


def _refuse_hidden_content(logged: Logged) -> None:
    others = [key for key, value in logged.items() if value and key not in _READ_KEYS and key not in _HOLD_NO_CALLS]
    for key in others:
        if isinstance(logged[key], list | dict) and _MAY_HOLD_CALLS.search(key):
            raise UnknownForm(f"It has `{excerpt(key, 40)}`, which may hold tool calls in an unknown form.")
    for key in others if _READ_KEYS.isdisjoint(logged) else ():
        if key not in {"role", "type", "from", "id", "name", *SILENT}:
            raise UnknownForm(f"It has `{excerpt(key, 40)}`, but no `content`.")


def _beside_content(logged: Logged) -> Iterator[Piece]:
    yield from pieces_of(logged.get("refusal"))
    if "audio" in logged:
        yield first_text(plain_keys(logged["audio"]), "transcript") or Attachment("audio")
    for image in as_list(logged.get("images")):  # Ollama's
        yield media_in(image if isinstance(image, dict) else {"image": image}) or Image(as_text(image))
    for attachment in as_list(logged.get("experimental_attachments")):
        yield from pieces_of({**plain_keys(attachment), "type": "file"})


def _with_listed_calls(pieces: list[Piece], logged: Logged) -> list[Piece]:
    """LangChain and the Vercel AI SDK list calls beside the content that may hold them too. Each counts once."""
    lists = [logged[key] for key in _CALL_LISTS if logged.get(key)]
    if not lists:
        extras = plain_keys(logged.get("additional_kwargs"))
        lists = [extras[key] for key in _CALL_LISTS if extras.get(key)]
    listed = [piece for calls in lists for raw in as_list(calls) for piece in call_with_result(raw)]
    if not (listed and pieces):
        return listed or pieces
    # The listed one takes the other's place: a part that was streamed may lack its arguments.
    by_mark, placed = {mark: piece for piece in listed if (mark := _mark(piece))}, set(map(_mark, pieces)) - {None}
    return [
        *(by_mark.get(_mark(piece) or (), piece) for piece in pieces),
        *(piece for piece in listed if _mark(piece) not in placed),
    ]


def _mark(piece: Piece) -> tuple[str, ...] | None:
    if isinstance(piece, ToolCall):
        return "call", piece.name, piece.id or as_text(piece.arguments)
    return ("result", piece.call_id) if isinstance(piece, ToolResult) and piece.call_id else None
