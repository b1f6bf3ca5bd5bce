"""A model with a prompt."""

from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError
from evalstack.core.messages import Chat, Message, as_chat, read_messages
from evalstack.core.messages.image_parts import images_of, with_parts
from evalstack.core.messages.writing import refuse_attachments
from evalstack.core.options import PromptOption, Secret
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Reply, Request, Session
from evalstack.models.local import loading
from evalstack.models.model import Model, ModelOption
from evalstack.models.vision import size_as_text
from evalstack.tasks.judging.judge import as_one_text
from evalstack.tasks.metric import Estimate
from evalstack.tasks.targets.base import Target

_USUAL_REPLY_TOKENS = 200


class ModelTarget(Target):
    """A model with a prompt. With `models` or `prompts` in their place, one target for each combination."""

    model: ModelOption = Field(description="A model's name or LiteLLM id.")
    prompt: PromptOption | None = Field(
        None,
        description="Jinja2 text, a name in registry/prompts, or a list of `role` and `content`. "
        "By default the case's `messages` are sent, or else its `input`.",
    )
    history: bool = Field(False, description="Send the case's `messages` after the prompt.")
    tools: list[dict[str, Any]] = Field(
        [], description="Each with `name`, `description` and `parameters`. They are not run."
    )

    @model_validator(mode="after")
    def _can_answer(self) -> Self:
        if self.model.is_local_judge and (self.tools or self.model.params.keys() - {"max_tokens"}):
            raise ValueError("The local model calls no tools, and its only parameter is `max_tokens`.")
        if not all(isinstance(body := tool.get("function", tool), dict) and "name" in body for tool in self.tools):
            raise ValueError("Each tool needs a `name`.")
        return self

    @cached_property
    def lineage(self) -> Lineage:
        prompt = Version("prompt", {"prompt": self.prompt.content()}) if self.prompt else None
        model = loading.version(self.model) if self.model.is_local_judge else self.model.version
        content = {"model": model.hash, "prompt": prompt and prompt.hash, "history": self.history}
        return Lineage(Version("target", content | self._tools), prompt=prompt, model=model)

    @property
    def width(self) -> int:
        return 1 if self.model.is_local_judge else self.model.concurrency

    def required(self) -> frozenset[str]:
        return (self.prompt.names if self.prompt else frozenset()) | ({"messages"} if self.history else set())

    def optional(self) -> frozenset[str]:
        return frozenset(("images",) if self.prompt else ("input", "messages", "images"))

    def provides(self) -> frozenset[str]:
        always = frozenset({"output", "latency_ms", "tokens", "cost_usd", "truncated"})
        return always | {"tool_calls"} if self.tools else always

    def remote_models(self) -> list[Model]:
        return [] if self.model.is_local_judge else [self.model]

    def headers(self) -> dict[str, Secret]:
        return self.model.headers

    def estimate(self, case: Fields) -> list[Estimate]:
        tokens = min(self.model.output_limit or _USUAL_REPLY_TOKENS, _USUAL_REPLY_TOKENS)
        chat = self._messages(case)
        return [Estimate(self.model, 1, size_as_text(self.model, [chat, self.tools], chat), tokens)]

    async def produce(self, case: Fields, session: Session) -> Fields:
        if self.model.is_local_judge:
            await session.write_locally(self.model, as_one_text(self._messages(case)))
        else:
            await session.ask(self.model, Request(self._messages(case), self._tools, is_for_target=True), self._read)
        call = session.calls[-1]
        tokens = call.input_tokens and call.input_tokens + (call.output_tokens or 0)
        # A gate on cost is about the system in use, which gets no batch's discount.
        cost = call.cost_usd and call.cost_usd / (self.model.batch_price_share if call.batch else 1)
        measured = {"latency_ms": call.latency_ms, "tokens": tokens, "cost_usd": cost}
        return self._read(call.reply or {}) | measured

    @cached_property
    def _tools(self) -> dict[str, Any]:
        wrapped = [tool if "function" in tool else {"type": "function", "function": tool} for tool in self.tools]
        return {"tools": wrapped} if wrapped else {}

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

    def _read(self, reply: Reply) -> dict[str, Any]:
        if reply.get("finish_reason") == "content_filter" and not reply.get("content"):
            raise CaseError("The provider's content filter withheld the answer.")
        fields = {
            "output": reply.get("content") or reply.get("refusal") or "",
            "truncated": reply.get("finish_reason") == "length",
        }
        return fields | ({"tool_calls": reply.get("tool_calls", [])} if self.tools else {})
