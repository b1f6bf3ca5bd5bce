"""A model with a prompt."""

from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from evalstack.core import limits
from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError
from evalstack.core.messages import Chat, Message, as_chat, as_log, read_messages
from evalstack.core.messages.image_parts import images_of, with_parts
from evalstack.core.messages.writing import refuse_attachments
from evalstack.core.options import PromptOption
from evalstack.core.versions import Lineage, Version, order_of_properties
from evalstack.models.gateway import Session
from evalstack.models.local import loading
from evalstack.models.model import Model, ModelOption
from evalstack.models.vision import size_as_text
from evalstack.tasks.agents.signatures import STATE
from evalstack.tasks.agents.tools import Tool
from evalstack.tasks.metric import Estimate
from evalstack.tasks.targets.base import Target
from evalstack.tasks.targets.tool_loop import ToolLoop
from evalstack.tasks.watching.watched_code import WatchedCode

# Raise it when a stored reply would now give another output. Outputs are then made anew from the stored calls.
_READING = 1
_USUAL_REPLY_TOKENS = 200
_STEP_CHARACTERS = 1000  # what a usual call and its result add to each later request


class ModelTarget(Target):
    """A model with a prompt. With `models` or `prompts` in their place, one target for each combination."""

    model: ModelOption = Field(description="A model's name or LiteLLM id.")
    prompt: PromptOption | None = Field(
        None,
        description="Jinja2 text, a name in registry/prompts, or a list of `role` and `content`. "
        "By default the case's `messages` are sent, or else its `input`.",
    )
    history: bool = Field(False, description="Send the case's `messages` after the prompt.")
    tools: list[Tool] = Field([], description="The tools on offer. Those with `python` or `returns` are run.")
    max_steps: int = Field(10, ge=1, le=limits.STEPS, description="Calls to the model in one turn, where tools run.")

    @model_validator(mode="after")
    def _can_answer(self) -> Self:
        if self.model.is_local_judge and (self.tools or self.model.params.keys() - {"max_tokens"}):
            raise ValueError("The local model calls no tools, and its only parameter is `max_tokens`.")
        names = [tool.label for tool in self.tools]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"Two tools are called `{twice}`. Give one another `name`.")
        return self

    @cached_property
    def lineage(self) -> Lineage:
        prompt = Version("prompt", {"prompt": self.prompt.content()}) if self.prompt else None
        model = loading.version(self.model) if self.model.is_local_judge else self.model.version
        content = {"model": model.hash, "prompt": prompt and prompt.hash, "history": self.history}
        offered = {"tools": [tool.offered for tool in self.tools]} if self.tools else {}
        behaviour = {tool.label: tool.behaviour() for tool in self.tools if tool.runs}
        running = {"tools_run": behaviour, "max_steps": self.max_steps} if behaviour else {}
        return Lineage(Version("target", content | offered | running), prompt=prompt, model=model)

    @property
    def width(self) -> int:
        return 1 if self.model.is_local_judge else self.model.concurrency

    def required(self) -> frozenset[str]:
        names = (self.prompt.names if self.prompt else frozenset()) | ({"messages"} if self.history else set())
        return names.union(*(tool.case_names() for tool in self.tools))

    def optional(self) -> frozenset[str]:
        return frozenset(("images",) if self.prompt else ("input", "messages", "images")) | self._state

    def provides(self) -> frozenset[str]:
        always = frozenset({"output", "latency_ms", "tokens", "cost_usd", "truncated"})
        with_tools = {"tool_calls", "tools"} if self.tools else set()
        return always | with_tools | ({"messages", "ended", "tool_errors"} if self._runs_tools else set()) | self._state

    def constant_fields(self) -> Fields:
        return {"tools": [tool.offered["function"] for tool in self.tools]} if self.tools else {}

    def watched_code(self) -> WatchedCode | None:
        return WatchedCode.together([tool.python.watched for tool in self.tools if tool.python])

    def unversioned_options(self) -> dict[str, Any]:
        price = {"price": self.model.price and self.model.price.model_dump()}
        return {"reading": _READING} | price | order_of_properties([tool.offered for tool in self.tools])

    def remote_models(self) -> list[Model]:
        return [] if self.model.is_local_judge else [self.model]

    def as_sent(self) -> object:
        return self.model.headers

    def estimate(self, case: Fields) -> list[Estimate]:
        tokens = min(self.model.output_limit or _USUAL_REPLY_TOKENS, _USUAL_REPLY_TOKENS)
        chat = self._messages(case)
        size = size_as_text(self.model, [chat, [tool.offered for tool in self.tools]], chat)
        one_step = Estimate(self.model, 1, size, tokens)
        return [one_step.repeated(1, self.max_steps, _STEP_CHARACTERS) if self._runs_tools else one_step]

    async def produce(self, case: Fields, session: Session) -> Fields:
        chat = self._messages(case)
        turn = await self.tool_loop(case, session).answer(chat)
        if not self._runs_tools:
            return turn.fields
        return {**turn.fields, "messages": as_log([*read_messages(chat), *turn.messages])}

    def tool_loop(self, case: Fields, session: Session) -> ToolLoop:
        """The model with its tools, and the state of one trial."""
        return ToolLoop(self.model, self.tools, self.max_steps, case, session)

    @property
    def _runs_tools(self) -> bool:
        return any(tool.runs for tool in self.tools)

    @property
    def _state(self) -> set[str]:
        return {STATE} if any(tool.uses_state for tool in self.tools) else set()

    def _messages(self, case: Fields) -> Chat:
        logged = read_messages(case.get("messages")) if self.history or not self.prompt else []
        if logged and logged[-1].role == "assistant":  # any other log was cut at the user's last turn
            raise CaseError(
                "`messages` ends with an answer and does not hold the case's `input`, so that answer may be the old "
                "one. End `messages` with the user's question."
            )
        quoted = [] if logged else read_messages(case.get("messages"))  # those that the prompt shows as text
        refuse_attachments(quoted)
        images = images_of(case, logged or quoted)
        if images and self.model.is_local_judge:
            raise CaseError("The local model reads only text, and the case has images.")
        chat = with_parts(self._chat(case, logged), images[sum(len(message.images) for message in logged) :])
        if not chat:
            raise CaseError("The case has neither `input` nor a user's turn in `messages`, and there is no `prompt`.")
        return chat

    def _chat(self, case: Fields, logged: list[Message]) -> Chat:
        if self.prompt:
            return [*self.prompt.render(case), *as_chat(logged)]
        if not any(message.role == "user" for message in logged) and (question := as_text(case.get("input"))):
            return [*as_chat(logged), {"role": "user", "content": question}]
        return as_chat(logged)
