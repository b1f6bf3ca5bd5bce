"""What all metrics that ask a model have in common."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from evalstack.core.cases import Fields
from evalstack.core.errors import Halt
from evalstack.core.templates import Prompt
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Request, Session
from evalstack.models.local import loading
from evalstack.models.model import Model, ModelOption
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.replies import Answer, answer_in
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import Estimate, Layer, Metric, Need

T = TypeVar("T")

# The revision of how replies are read. It is in a judge's metric version, so that raising it has stored replies read
# again, and not in its judge version, which keeps its name and has its calibrations recomputed.
READING = 2


def prompt_field(name: str, purpose: str) -> Any:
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
    """Its prompts see the fields of the case, and under `judge` whatever it has prepared for them."""

    layer: ClassVar[Layer] = "judge"
    prepared_from: ClassVar[tuple[str, ...]] = ()  # the optional fields behind `judge`
    can_be_local: ClassVar[bool] = False

    model: ModelOption = Field(None, validate_default=True, description="By default, the spec's `judge_model`.")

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
        return self.prepared_from if "judge" in self.prompt_names() else ()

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
    return prompt.render({**case, "judge": prepared})


def as_one_text(messages: list[dict[str, Any]]) -> str:
    return "\n".join(message["content"] for message in messages)


def estimate_of(model: Model, messages: list[dict[str, Any]], output_tokens: float, calls: int = 1) -> Estimate:
    return Estimate(model, calls, calls * len(as_one_text(messages)), calls * output_tokens)


def preferred(schema: dict[str, Any], temperature: float = 0) -> dict[str, Any]:
    form = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema, "strict": True}}
    return {"temperature": temperature, "response_format": form}


async def together(asked: Iterable[Awaitable[T]]) -> list[T]:
    """All finish, and so are kept, before the first failure is raised."""
    results = await asyncio.gather(*asked, return_exceptions=True)
    failures = [result for result in results if isinstance(result, BaseException)]
    if failures:
        raise next((failure for failure in failures if isinstance(failure, Halt)), failures[0])
    return [result for result in results if not isinstance(result, BaseException)]
