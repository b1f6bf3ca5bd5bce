"""A model that plays the user. As with a judge, it has a version, and its reply is read or refused, never guessed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_text, as_typed, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.messages import Chat, Message, as_transcript
from evalstack.core.options import Options, PromptOption
from evalstack.core.results.endings import SIMULATOR_FAILED, Ending
from evalstack.core.templating import templates
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Reply, Request, Session, Unreadable
from evalstack.models.model import ModelOption
from evalstack.tasks.judging.judge import preferred, prompt_field
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.replies import answer_in, objects_in, schema_of
from evalstack.tasks.targets.turn import measured

# Asked at the start whether it is done, a small model says yes.
_FIRST_SCHEMA = schema_of(message={"type": "string"})
_SCHEMA = schema_of(message={"type": "string"}, done={"type": "boolean"}, gave_up={"type": "boolean"})
_SUPPLIED = frozenset({"goal", "persona", "conversation"})


@dataclass(frozen=True)
class UsersTurn:
    """What the user does next: they write, they leave, or both."""

    message: Message | None
    ending: Ending | None = None
    spent: Fields | None = None  # by the simulator


class Simulator(Options):
    """A model that plays the user. The target sees its messages, and never its goal or its persona."""

    model: ModelOption = Field(description="A model's name or LiteLLM id.")
    goal: str = Field(min_length=1, description="What the user wants, with the facts that they know. A template.")
    persona: str | None = Field(None, description="Who they are and how they write. A template.")
    prompt: PromptOption = prompt_field(
        "simulated_user", "What the model is asked. It is given `goal`, `persona` and the `conversation` so far."
    )

    @model_validator(mode="after")
    def _can_play(self) -> Self:
        if self.model.is_local_judge:
            raise ValueError("The local model cannot play a user. Name another `model`.")
        self.case_names()  # raises where a template does not parse
        return self

    @cached_property
    def lineage(self) -> Lineage:
        prompt, model = Version("prompt", {"prompt": self.prompt.content()}), self.model.version
        content = {"model": model.hash, "prompt": prompt.hash, "goal": self.goal, "persona": self.persona}
        return Lineage(Version("simulator", content), prompt=prompt, model=model)

    def case_names(self) -> frozenset[str]:
        return templates.names_in([self.goal, self.persona]) | (self.prompt.names - _SUPPLIED)

    def private_names(self) -> frozenset[str]:
        """The fields that hold a whole goal or persona."""
        return templates.names_in(
            [text for text in (self.goal, self.persona or "") if templates.is_one_expression(text)]
        )

    def brief(self, case: Fields) -> dict[str, str]:
        """This case's goal and persona. A case may lack a persona."""
        given = dict.fromkeys(self.private_names()) | dict(case)
        goal, persona = (as_text(templates.render(text, given)).strip() for text in (self.goal, self.persona))
        if not goal:
            raise CaseError(f"{SIMULATOR_FAILED} The case gives it no goal.")
        return {"goal": goal, "persona": persona}

    def request(self, case: Fields, history: Sequence[Message]) -> Chat:
        """It sees what a person would: neither the target's instructions nor its tools."""
        seen = [
            Message(message.role, (message.text,))
            for message in history
            if message.role == "user" or (message.role == "assistant" and (message.text or not message.calls))
        ]
        return self.prompt.render({**case, **self.brief(case), "conversation": as_transcript(seen)})

    async def next_turn(self, case: Fields, history: Sequence[Message], session: Session) -> UsersTurn:
        """Its replies are reused as a judge's are, also where the target is called afresh."""
        own, seen = Session(session.gateway, session.trial), JudgedText({"said": [each.text for each in history]})
        request = Request(self.request(case, history), preferred=preferred(_SCHEMA if history else _FIRST_SCHEMA))
        try:
            turn = await own.ask(self.model, request, lambda reply: _read(reply, seen, is_first=not history))
        except CaseError as error:
            raise CaseError(f"{SIMULATOR_FAILED} {error}") from None
        finally:
            session.calls += [replace(call, is_simulators=True) for call in own.calls]
        return replace(turn, spent=measured(own.calls[-1], self.model) | {"served": own.calls[-1].model_served})


def _read(reply: Reply, seen: JudgedText, *, is_first: bool) -> UsersTurn:
    found = [span.content for span in objects_in(answer_in(reply, seen).text) if "message" in span.content]
    if not found or any(each != found[0] for each in found):
        raise Unreadable("The reply must be one JSON object with `message` and `done`.")
    message = found[0]["message"]
    done, gave_up = as_typed(found[0].get("done", False if is_first else None)), as_typed(found[0].get("gave_up"))
    if not isinstance(done, bool) or not isinstance(gave_up, bool | None):
        raise Unreadable("The reply's `done` and `gave_up` must be true or false.")
    reason: Ending = "left_early" if is_first else "gave_up" if gave_up else "goal_met"
    ending = reason if done else None
    if is_blank(message) and ending and not is_first:
        return UsersTurn(None, ending)
    if is_blank(message) or not isinstance(message, str):
        raise Unreadable("The reply's `message` must be the text that you write to the assistant.")
    return UsersTurn(Message("user", (message,)), ending)
