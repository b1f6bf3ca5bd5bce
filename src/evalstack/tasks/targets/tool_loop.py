"""A model at work on one trial: it is asked, its tools are run, and it is asked again until it answers."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
from typing import Any

import orjson

from evalstack.core.cases import Fields, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode, opaque_type
from evalstack.core.messages import Chat, Message, ToolCall, as_chat, tool_call
from evalstack.core.thoughts import without_thoughts
from evalstack.models.gateway import Reply, Request, Session
from evalstack.models.model import Model
from evalstack.tasks.agents.signatures import STATE
from evalstack.tasks.agents.tools import Tool, ToolFailed
from evalstack.tasks.agents.validity import fault_of, schemas_of
from evalstack.tasks.judging.judge import as_one_text
from evalstack.tasks.targets.turn import Turn, measured, totals


class ToolLoop:
    """One trial's model, tools and state.

    Replies are cached and tools' results never are. So a trial that is taken up again runs its tools from the start,
    and its state is always the one that its own dialogue led to.
    """

    def __init__(self, model: Model, tools: Sequence[Tool], max_steps: int, case: Fields, session: Session) -> None:
        self.model, self.max_steps, self.case, self.session = model, max_steps, case, session
        self.tools = {tool.label: tool for tool in tools}
        self.offered = [tool.offered for tool in tools]
        self.runs_tools = any(tool.runs for tool in tools)
        self.has_state = any(tool.uses_state for tool in tools)
        self.state = _first_state(case) if self.has_state else None
        self._call_ids = (f"call{number:05}" for number in count(1))

    async def answer(self, chat: Chat) -> Turn:
        """Take steps until the model answers, calls a tool that is not run, or reaches `max_steps`."""
        messages: list[Message] = []
        added: Chat = []
        replies: list[Reply] = []
        figures, is_over = [], False
        while not is_over and len(replies) < self.max_steps:
            reply, spent = await self._ask([*chat, *added])
            said = self._message(reply)
            started = time.perf_counter()
            results = [result for call in said.calls if (result := await self._result(call))]
            if results and spent["latency_ms"] is not None:
                spent["latency_ms"] += round((time.perf_counter() - started) * 1000, 1)
            replies.append(reply)
            figures.append(spent)
            messages += [said, *results]
            added += _for_provider(said, results, reply)
            is_over = not said.calls or len(results) < len(said.calls)
        fields: dict[str, Any] = {
            "output": _text(replies[-1]),
            "truncated": any(reply.get("finish_reason") == "length" for reply in replies),
            **totals(figures),
        }
        if self.tools:
            fields["tool_calls"] = [call for reply in replies for call in reply.get("tool_calls", [])]
            fields["tools"] = [tool["function"] for tool in self.offered]
        if self.runs_tools:
            fields["tool_errors"] = sum(message.failed for message in messages)
            fields["ended"] = "answered" if is_over else "max_steps"
        return Turn(messages, fields | ({STATE: self._state_as_stored()} if self.has_state else {}), added)

    async def _ask(self, chat: Chat) -> tuple[Reply, dict[str, float | None]]:
        if self.model.is_local_judge:
            await self.session.write_locally(self.model, as_one_text(chat))
        else:
            request = Request(chat, {"tools": self.offered} if self.offered else {}, is_for_target=True)
            await self.session.ask(self.model, request, _text)
        call = self.session.calls[-1]
        return call.reply or {}, measured(call, self.model)

    def _message(self, reply: Reply) -> Message:
        made = reply.get("tool_calls", []) if self.tools else []
        calls = [replace(tool_call(raw), id=next(self._call_ids)) for raw in made]
        return Message("assistant", (without_thoughts(_text(reply)),), tuple(calls))

    async def _result(self, call: ToolCall) -> Message | None:
        """None for a tool that is not run. Calls of one reply run in their order, so that the state is no race."""
        tool = self.tools.get(call.name)
        if not self.runs_tools or (tool and not tool.runs):
            return None
        try:
            if fault := fault_of(call, schemas_of([tool.offered]) if tool else dict.fromkeys(self.tools)):
                raise ToolFailed(fault)
            text = await self.tools[call.name].result(call.arguments or {}, self.state, self.case)
        except ToolFailed as failure:
            return Message("tool", (str(failure),), answers=call, failed=True)
        return Message("tool", (text,), answers=call)

    def _state_as_stored(self) -> Any:
        if opaque := opaque_type(self.state):
            raise CaseError(f"A tool put a value of the type {opaque} in `state`, which must stay plain data.")
        return orjson.loads(encode(self.state))


def _first_state(case: Fields) -> Any:
    state = structure(case.get(STATE))
    if not (is_blank(state) or isinstance(state, dict | list)):
        raise CaseError("The case's `state` is no object or list, so a tool cannot change it. Save it as JSON.")
    return {} if is_blank(state) else deepcopy(state)


def _text(reply: Reply) -> str:
    if reply.get("finish_reason") == "content_filter" and not reply.get("content"):
        raise CaseError("The provider's content filter withheld the answer.")
    return str(reply.get("content") or reply.get("refusal") or "")


def _for_provider(said: Message, results: list[Message], reply: Reply) -> Chat:
    """With the provider's own ids and signed thoughts, without which Gemini and Anthropic refuse the next step."""
    chat = as_chat([said, *results])
    if not said.calls:
        return chat
    own = reply.get("call_ids", [])
    ids = own if len(set(filter(None, own))) == len(said.calls) else [call.id for call in said.calls]
    for call, result, call_id in zip(chat[0]["tool_calls"], chat[1:], ids, strict=True):
        call["id"] = result["tool_call_id"] = call_id
    if thoughts := reply.get("thinking_blocks"):
        chat[0]["thinking_blocks"] = thoughts
    return chat
