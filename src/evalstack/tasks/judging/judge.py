"""What all metrics that ask a model have in common."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError, Halt
from evalstack.core.images import sendable
from evalstack.core.messages import Chat, read_messages, text_of
from evalstack.core.messages.image_parts import images_in, images_of
from evalstack.core.messages.turns import before_answer
from evalstack.core.messages.writing import refuse_attachments
from evalstack.core.templating.templates import Prompt
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Request, Session
from evalstack.models.local import loading
from evalstack.models.model import CHARACTERS_PER_TOKEN, Model, ModelOption
from evalstack.models.vision import image_tokens
from evalstack.tasks.judging.context import with_images, with_turns
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.replies import Answer, answer_in
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.judging.tuned import Tuned
from evalstack.tasks.metric import Estimate, Layer, Metric, Need
from evalstack.tasks.metric_options import ROUTING

T = TypeVar("T")

# The revision of how replies are read. It is in a judge's metric version, so that raising it has stored replies read
# again, and not in its judge version, which keeps its name and has its calibrations recomputed.
READING = 2
# The revision of the weights and rules in `local/`. It is in the version of each judge that they decide for.
LOCAL_RULES = 1


def prompt_field(name: str, purpose: str) -> Any:
    """Declare an option that holds a prompt, whose default is the built-in prompt of this name."""
    description = (
        f"{purpose} Jinja2 text, or a name in registry/prompts, where a file `{name}.j2` replaces the default."
    )
    return Field(name, validate_default=True, description=description)


class Question(NamedTuple):
    """What a person is asked, to give the label that a judge's score is compared with."""

    guide: str
    scale: Scale
    is_share: bool = False  # the judge's value is a share, and a person says whether it is all


class Judge(Metric):
    """The base of every metric that asks a model.

    Its prompts see the fields of the case, and under `judge` whatever it has prepared for them.
    """

    layer: ClassVar[Layer] = "judge"
    prepared_from: ClassVar[tuple[str, ...]] = ()  # the optional fields behind `judge`
    can_be_local: ClassVar[bool] = False
    routing = ROUTING | {"tuned"}

    model: ModelOption = Field(None, validate_default=True, description="By default, the spec's `judge_model`.")
    text_only: bool = Field(False, description="Judge without the case's images and other attachments.")
    tuned: Tuned | None = Field(None, description="Written by `tune`: the labels that made it. It is in no version.")

    @model_validator(mode="after")
    def _suits_its_model(self) -> Self:
        if self.is_local and not self.can_be_local:
            raise ValueError(
                f"The local judge answers only yes or no, which cannot serve `{self.name}`. Name another `model`."
            )
        return self

    @property
    def is_local(self) -> bool:
        return self.model.is_local_judge

    def remote_models(self) -> list[Model]:
        return [] if self.is_local else [self.model]

    def model_version(self) -> Version:
        return loading.version(self.model) if self.is_local else self.model.version

    @property
    def has_local_rules(self) -> bool:
        """Whether `tasks/judging/local` has rules or weights for it, beyond one model's yes or no."""
        return False

    def _identity(self) -> dict[str, Any]:
        return super()._identity() | ({"local_rules": LOCAL_RULES} if self.has_local_rules else {})

    def unversioned_options(self) -> dict[str, Any]:
        """The window decides in which parts long passages are read."""
        return {"context_window": self.model.context_window} if self.model.context_window else {}

    def question(self) -> Question | None:
        return None

    def supplied(self) -> set[str]:
        """The variables of its prompts that are not the case's."""
        return {"judge"}

    def prompt_names(self) -> frozenset[str]:
        return frozenset().union(*(prompt.names for prompt in self.prompts().values()))

    def required(self) -> tuple[Need, ...]:
        return (*self.needs, *sorted(self.prompt_names() - self.supplied() - set(self.needs)))

    def optional(self) -> tuple[str, ...]:
        names = self.prompt_names()
        prepared = self.prepared_from if "judge" in names else ()
        turns = ("messages",) if names & {"judge", "input"} else ()  # a prompt without the question needs no more
        return (*prepared, *turns, *(("images",) if self.is_shown_images else ()))

    @property
    def is_shown_images(self) -> bool:
        return not self.text_only

    def shows_conversation(self) -> bool:
        """Whether its prompts show `messages` themselves."""
        return "messages" in self.prompt_names()

    @property
    def calls_are_context(self) -> bool:
        """Whether it reads `tool_calls` only to complete a conversation, and no prompt or option names them."""
        return False

    def shows_calls(self, case: Fields) -> bool:
        """Where it does not, the case's `tool_calls` are kept from it, and so are in no cache key."""
        return True

    def in_context(
        self, chat: Chat, case: Fields, *, has_turns: bool = True, image_caption: str | None = "Image"
    ) -> Chat:
        """A filled prompt with the turns before the question, and with the images unless they have no caption."""
        if not (case.get("messages") or case.get("images")):
            return chat
        if self.shows_conversation():
            seen = read_messages(case.get("messages"))
        else:
            answers = [as_text(case.get(name)) for name in ("output", *self.compared())]
            seen, earlier = before_answer(case.get("messages"), as_text(case.get("input")), answers)
            chat = with_turns(chat, earlier if has_turns else [])
        if not (self.is_shown_images and image_caption):
            return chat
        images = images_of(case, seen)
        try:
            refuse_attachments(seen)
            for image in images:
                sendable(image.source)
            if images and self.is_local:
                raise CaseError("The local judge reads only text.")
        except CaseError as error:
            raise CaseError(f"{error} To judge the text alone, set `text_only: true`.") from None
        return with_images(chat, images, image_caption)

    @cached_property
    def lineage(self) -> Lineage:
        prompt = Version("prompt", {name: prompt.content() for name, prompt in self.prompts().items()})
        model, options = self.model_version(), self.options()
        extract = {"extract": options.pop("extract")} if self.extract else {}
        judge = Version("judge", self._identity() | {"options": options, "prompt": prompt.hash, "model": model.hash})
        own = Version("metric", {"metric": self.name, "judge": judge.hash} | extract | {"reading": READING})
        return Lineage(own, judge, prompt, model)

    async def ask(
        self,
        session: Session,
        case: Fields,
        messages: list[dict[str, Any]],
        schema: dict[str, Any],
        read: Callable[[Answer], T],
    ) -> T:
        """Ask the model about a case, whose text is never taken for the model's own verdict."""
        request, judged = Request(messages, preferred=preferred(schema)), JudgedText(case)
        return await session.ask(self.model, request, lambda reply: read(answer_in(reply, judged)))


def filled(prompt: Prompt, case: Fields, **prepared: Any) -> list[dict[str, Any]]:
    """A prompt's messages for one case. What the judge has prepared stands under `judge`."""
    return prompt.render({**case, "judge": prepared})


def as_one_text(messages: list[dict[str, Any]]) -> str:
    """The contents of some messages, joined."""
    return "\n".join(text_of(message["content"]) for message in messages)


def estimate_of(model: Model, messages: list[dict[str, Any]], output_tokens: float, calls: int = 1) -> Estimate:
    """What it would take to send these messages `calls` times."""
    images = sum(image_tokens(model, sendable(image.source), image.detail) for image in images_in(messages))
    characters = len(as_one_text(messages)) + images * CHARACTERS_PER_TOKEN
    return Estimate(model, calls, calls * characters, calls * output_tokens)


def preferred(schema: dict[str, Any], temperature: float = 0) -> dict[str, Any]:
    """The parameters that a judge sends where the model takes them: a temperature, and a schema for the reply."""
    form = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema, "strict": True}}
    return {"temperature": temperature, "response_format": form}


async def together(asked: Iterable[Awaitable[T]]) -> list[T]:
    """Await several questions at once. All finish, and so are kept, before the first failure is raised."""
    results = await asyncio.gather(*asked, return_exceptions=True)
    failures = [result for result in results if isinstance(result, BaseException)]
    if failures:
        raise next((failure for failure in failures if isinstance(failure, Halt)), failures[0])
    return [result for result in results if not isinstance(result, BaseException)]
