"""The `conversation` section of a spec."""

from typing import Any, Self

from pydantic import Field, model_validator

from evalstack.core import limits
from evalstack.core.cases import Fields, as_list, as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.messages import Message, is_conversation, read_messages
from evalstack.core.options import Options
from evalstack.core.templating import templates
from evalstack.tasks.conversations.simulator import Simulator

_SIMULATED_TURNS = 10


class Conversation(Options):
    """Several turns with each target. The user's side is either `turns` or `user`."""

    turns: str | list[str] | None = Field(
        None, description="The column that holds the user's messages, or a list of them, each a template."
    )
    user: Simulator | None = Field(None, description="A model that plays the user.")
    max_turns: int | None = Field(
        None,
        ge=1,
        le=limits.TURNS,
        description=f"The most messages that the user sends. By default all of `turns`, or {_SIMULATED_TURNS}.",
    )

    @model_validator(mode="after")
    def _has_one_user(self) -> Self:
        if bool(self.turns) == bool(self.user):
            raise ValueError("A conversation needs one of `turns`, for scripted messages, and `user`, for a model.")
        self.case_names()  # raises where a template does not parse
        return self

    @property
    def most_turns(self) -> int:
        return self.max_turns or (_SIMULATED_TURNS if self.user else limits.TURNS)

    def case_names(self) -> frozenset[str]:
        """The fields that the user's side reads."""
        if self.user:
            return self.user.case_names()
        return frozenset({self._column}) if self._column else templates.names_in(self.turns)

    def content(self) -> dict[str, Any]:
        """Its part of a target's version."""
        simulator = {"simulator": self.user.lineage.own.hash} if self.user else {}
        return {"conversation": {"turns": self.turns, "max_turns": self.most_turns}} | simulator

    def script(self, case: Fields) -> list[Message]:
        """This case's scripted messages. Of a logged conversation, they are the user's."""
        given = structure(case.get(self._column) if self._column else templates.render(self.turns, case))
        if isinstance(given, str) and given.lstrip().startswith(('["', "['", "[{")):
            raise CaseError(f"The turns `{excerpt(given, 40)}` are not a whole list. Save them as JSON.")
        if is_conversation(given):
            script = [Message("user", each.parts) for each in read_messages(given) if each.role == "user"]
        elif any(isinstance(turn, dict | list) for turn in as_list(given)):
            raise CaseError("The turns must be a list of texts, or a logged conversation.")
        else:
            script = [Message("user", (as_text(turn),)) for turn in as_list(given)]
        while script and _is_empty(script[-1]):  # a sheet with a column for each turn has shorter rows
            script.pop()
        if not script or any(map(_is_empty, script)):
            raise CaseError("The case has a blank turn." if script else "The case has no turns.")
        if len(script) > limits.TURNS and not self.max_turns:
            raise CaseError(f"The case has {len(script):,} turns, and may have {limits.TURNS}. Set `max_turns`.")
        return script

    def turn_range(self, case: Fields) -> tuple[int, int]:
        """The fewest and the most turns that a case can take."""
        scripted = 0 if self.user else min(len(self.script(case)), self.most_turns)
        return scripted or 1, scripted or self.most_turns

    @property
    def _column(self) -> str | None:
        return self.turns if isinstance(self.turns, str) and not templates.is_template(self.turns) else None


def _is_empty(message: Message) -> bool:
    return all(isinstance(part, str) and not part.strip() for part in message.parts)
