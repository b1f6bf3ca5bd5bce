"""A target's side of one conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol
from uuid import uuid4

import orjson

from evalstack.core.cases import SAID_BESIDE_CALLS, Fields, as_list, as_text
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import Chat, Message, as_chat, read_messages, tool_call
from evalstack.core.messages.image_parts import images_of, with_image_data, with_parts
from evalstack.core.messages.made_calls import CALLS_REPORTED, reports_calls
from evalstack.core.messages.turns import last_answered_turn
from evalstack.core.overlay import lists_no_calls
from evalstack.core.results.calls import Call
from evalstack.core.templating import templates
from evalstack.core.thoughts import without_thoughts
from evalstack.models.gateway import Session
from evalstack.tasks.agents.conversation import with_calls
from evalstack.tasks.agents.signatures import STATE
from evalstack.tasks.agents.trajectories import outcome_of_call
from evalstack.tasks.targets.base import Target
from evalstack.tasks.targets.model import ModelTarget
from evalstack.tasks.targets.turn import Turn

GIVEN_EACH_TURN = frozenset({"input", "messages", "session"})


class Speaker(Protocol):
    """Answers the turns of one trial, and keeps what must last from one to the next."""

    instructions: list[Message]  # the system's prompt, where it is known

    async def answer(self, history: Sequence[Message]) -> Turn:
        """`history` ends with the user's latest message."""


def speaker_for(target: Target, case: Fields, session: Session) -> Speaker:
    """The target's side of one trial. Of the case, it is given only the fields that it names."""
    own = {name: case[name] for name in (target.required() | target.optional()) - GIVEN_EACH_TURN if name in case}
    if isinstance(target, ModelTarget):
        return _ModelSpeaker(target, own, session)
    return _SystemSpeaker(target, own, session)


class _ModelSpeaker:
    """The prompt opens every request. If its last message reads `input`, each of the user's is put in that form."""

    def __init__(self, target: ModelTarget, case: Fields, session: Session) -> None:
        self.target, self.case, self.loop = target, case, target.tool_loop(case, session)
        self.instructions: list[Message] = []
        self._session_id = uuid4().hex
        self._earlier: Chat = []

    async def answer(self, history: Sequence[Message]) -> Turn:
        prompt, latest = self.target.prompt, history[-1]
        case = {**self.case, "input": latest.text, "messages": as_chat(history), "session": self._session_id}
        opening, asked = prompt.render(case) if prompt else [], as_chat([latest])
        shows_history = bool(prompt and "messages" in prompt.names and not self.target.history)
        if shows_history:
            opening, asked, self._earlier = opening[:-1], with_parts(opening[-1:], images_of({}, history)), []
        elif prompt and prompt.messages[-1][0] == "user" and "input" in templates.names_in(prompt.messages[-1][1]):
            opening, asked = opening[:-1], with_parts(opening[-1:], latest.images)
        if shows_history or len(history) == 1:
            asked = with_parts(asked, images_of(self.case))
        if len(history) == 1:
            told = (each for each in opening if each["role"] == "system" or len(opening) == 1)
            self.instructions = [Message("system", (each["content"],)) for each in told]
        turn = await self.loop.answer([*opening, *self._earlier, *asked])
        self._earlier += [*asked, *turn.chat]
        return turn


class _SystemSpeaker:
    """A function or a service. The `state` that it returns is the one that it is given next."""

    def __init__(self, target: Target, case: Fields, session: Session) -> None:
        self.target, self.session = target, session
        self.reads = target.required() | target.optional()
        self.case = {**case, "session": uuid4().hex}
        self.instructions: list[Message] = []

    async def answer(self, history: Sequence[Message]) -> Turn:
        case = self.case | {"input": history[-1].text, "messages": as_chat(history)}
        fields = await self._produce({name: value for name, value in case.items() if name in self.reads})
        if STATE in fields:
            self.case[STATE] = fields[STATE]
        logged = read_messages(fields.get("messages"))
        self.instructions = self.instructions or [each for each in logged if each.role == "system"]
        messages = _own_messages(logged, fields)
        if fields.get("tool_calls") is None or lists_no_calls(fields):
            calls = [call for message in messages for call in message.calls]
        else:
            calls = list(map(tool_call, as_list(fields["tool_calls"])))
        made = [{"name": call.name, "arguments": call.arguments} for call in calls]
        session = {"session": case["session"]} if "session" in self.reads else {}
        fields = {name: value for name, value in fields.items() if name != SAID_BESIDE_CALLS}  # `messages` has it
        return Turn(messages, {**fields, "tool_calls": made, CALLS_REPORTED: reports_calls(fields), **session})

    async def _produce(self, case: Fields) -> Fields:
        """A turn is kept only if it rests on the history alone: a system's own memory of it may since have gone."""
        target, session, log = self.target, self.session, self.session.gateway.log
        if target.is_live or "session" in self.reads or "messages" not in self.reads:
            return await target.produce(with_image_data(case, log), session)
        version = target.lineage.own
        key = version.key([case, session.scope, target.unversioned_options()], session.trial)
        if (call := await session.gateway.calls.find(key, can_wait=False)) is None:
            fields = orjson.loads(encode(await target.produce(with_image_data(case, log), session)))
            call = Call(version.hash, {"messages": case["messages"]}, fields, cost_usd=0, attempts=0)
            await session.gateway.calls.record(call, key)
        session.calls.append(call)
        return call.reply or {}


def _own_messages(logged: list[Message], fields: Fields) -> list[Message]:
    """A system may return the whole conversation, only its own part, or no messages at all."""
    start = max((at + 1 for at, message in enumerate(logged) if message.role == "user"), default=0)
    own = [_without_thoughts(message) for message in logged[start:] if message.role != "system"]
    if any(message.calls for message in own):
        whole = with_calls([*logged[:start], *own], as_list(fields.get("tool_calls")))  # they may be of every turn
        own = whole[last_answered_turn(whole).start :]
    else:
        asides = (Message("assistant", (text,)) for text in fields.get(SAID_BESIDE_CALLS, ()))
        calls = (message for raw in as_list(fields.get("tool_calls")) for message in _call_and_result(raw))
        own = [*asides, *calls, *own]
    output = as_text(without_thoughts(fields.get("output")))
    is_said = own and own[-1].role == "assistant" and own[-1].text == output
    return own if is_said else [*own, Message("assistant", (output,))]


def _without_thoughts(message: Message) -> Message:
    is_answer = message.role == "assistant"
    return replace(message, parts=tuple(map(without_thoughts, message.parts))) if is_answer else message


def _call_and_result(raw: Any) -> Iterator[Message]:
    call = tool_call(raw)
    yield Message("assistant", calls=(call,))
    if outcome := outcome_of_call(raw):
        yield Message("tool", (outcome.text,), answers=call, failed=outcome.failed)
