"""A target in a conversation. To the rest of a run it is one target, whose output is the whole dialogue."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from evalstack.core.cases import Fields
from evalstack.core.errors import CaseError
from evalstack.core.messages import Message, as_log
from evalstack.core.messages.made_calls import CALLS_REPORTED
from evalstack.core.results.endings import Ending
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Session
from evalstack.models.model import Model
from evalstack.tasks.conversations.settings import Conversation
from evalstack.tasks.conversations.simulator import UsersTurn
from evalstack.tasks.conversations.speakers import GIVEN_EACH_TURN, speaker_for
from evalstack.tasks.judging.judge import estimate_of
from evalstack.tasks.metric import Estimate
from evalstack.tasks.targets.base import Target
from evalstack.tasks.targets.turn import SUMMED, Turn, totals
from evalstack.tasks.watching.watched_code import WatchedCode

_OF_ANY = frozenset({"input", "messages", "ended", "turns_taken", "turns_lost"})
_OF_A_SIMULATOR = frozenset({"goal", "persona", "simulator_served", *(f"simulator_{name}" for name in SUMMED)})
_USERS_TOKENS = 50
_TURN_CHARACTERS = 1000  # what a usual message and its answer add to each later request


class Dialogue(Target):
    """A target with the user's side of a conversation."""

    target: Target
    conversation: Conversation

    @cached_property
    def lineage(self) -> Lineage:
        own, user = self.target.lineage, self.conversation.user
        version = Version("target", {**own.own.content, **self.conversation.content()})
        return replace(own, own=version, simulator=user.lineage if user else None)

    @property
    def system(self) -> Target:
        return self.target

    @property
    def is_live(self) -> bool:
        return self.target.is_live

    @property
    def width(self) -> int:
        return self.target.width + (self.conversation.user.model.concurrency if self.conversation.user else 0)

    def required(self) -> frozenset[str]:
        return (self.target.required() - GIVEN_EACH_TURN) | self.conversation.case_names()

    def optional(self) -> frozenset[str]:
        return self.target.optional() - GIVEN_EACH_TURN

    def provides(self) -> frozenset[str]:
        return self.target.provides() | _OF_ANY | (_OF_A_SIMULATOR if self.conversation.user else set())

    def remote_models(self) -> list[Model]:
        return self.target.remote_models() + ([self.conversation.user.model] if self.conversation.user else [])

    def unversioned_options(self) -> dict[str, Any]:
        price = self.conversation.user and self.conversation.user.model.price
        return self.target.unversioned_options() | ({"simulator_price": price.model_dump()} if price else {})

    def as_sent(self) -> object:
        return self.target.as_sent()

    def watched_code(self) -> WatchedCode | None:
        return self.target.watched_code()

    def estimate(self, case: Fields) -> list[Estimate]:
        first = {**case, "input": "Hello.", "messages": [{"role": "user", "content": "Hello."}], "session": ""}
        each_turn = self.target.estimate(first)
        if user := self.conversation.user:
            each_turn.append(estimate_of(user.model, user.request(case, []), _USERS_TOKENS))
        return [each.repeated(*self.conversation.turn_range(case), _TURN_CHARACTERS) for each in each_turn]

    async def produce(self, case: Fields, session: Session) -> Fields:
        user, most = self.conversation.user, self.conversation.most_turns
        script, speaker = [] if user else self.conversation.script(case), speaker_for(self.target, case, session)
        history: list[Message] = []
        turns: list[Turn] = []
        users_turns: list[UsersTurn] = []
        ending: Ending | None = None
        while not ending:
            said = await user.next_turn(case, history, session) if user else _scripted(script, len(turns))
            users_turns.append(said)
            ending = said.ending
            if said.message:  # also the last one, which may be the very "yes" that the target waits for
                history.append(said.message)
                try:
                    turns.append(await speaker.answer(history))
                except CaseError as error:
                    raise CaseError(f"In turn {len(turns) + 1}: {error}") from None
                history += turns[-1].messages
                ending = "max_steps" if turns[-1].fields.get("ended") == "max_steps" else ending
            ending = ending or ("max_turns" if len(turns) == most else None)
        return {
            **_over_all([turn.fields for turn in turns]),
            "input": next(message.text for message in reversed(history) if message.role == "user"),
            "messages": as_log([*speaker.instructions, *history]),
            "ended": ending,
            "turns_taken": len(turns),
            "turns_lost": len(script[len(turns) : most]),
            **({name: text for name, text in user.brief(case).items() if text} if user else {}),
            **(_simulators_figures(users_turns) if user else {}),
        }


def _scripted(script: Sequence[Message], number: int) -> UsersTurn:
    return UsersTurn(script[number], "answered" if number == len(script) - 1 else None)


def _over_all(turns: Sequence[Fields]) -> dict[str, Any]:
    """Figures and calls add up. Of any other field, such as `contexts` or `state`, the latest counts."""
    fields = {name: value for turn in turns for name, value in turn.items()} | totals(turns, (*SUMMED, "tool_errors"))
    fields["tool_calls"] = [call for turn in turns for call in turn.get("tool_calls", [])]
    if any(turn.get(CALLS_REPORTED, True) for turn in turns):
        fields.pop(CALLS_REPORTED, None)
    if "truncated" in fields:
        fields["truncated"] = any(turn.get("truncated") for turn in turns)
    if waits := [wait for turn in turns if isinstance(wait := turn.get("first_token_ms"), int | float)]:
        fields["first_token_ms"] = max(waits)
    return fields


def _simulators_figures(turns: Sequence[UsersTurn]) -> dict[str, Any]:
    spent = [turn.spent or {} for turn in turns]
    served = sorted({each["served"] for each in spent if each["served"]})
    return {f"simulator_{name}": total for name, total in totals(spent).items()} | {"simulator_served": served}
