"""What all metrics that ask a model have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from pydantic import Field

from evalstack.core.cases import Fields
from evalstack.core.templates import Prompt
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Request, Session
from evalstack.models.model import Model, ModelOption
from evalstack.tasks.metric import Estimate, Metric, Need
from evalstack.tasks.replies import answer_text

T = TypeVar("T")


def prompt_field(name: str, purpose: str) -> Any:
    description = (
        f"{purpose}: Jinja2 text, or a name in registry/prompts. A file `{name}.j2` there replaces the default."
    )
    return Field(name, validate_default=True, description=description)


class Judge(Metric):
    layer = "judge"
    supplies: ClassVar[frozenset[str]] = frozenset()  # the variables that it gives its prompts, beside the case's

    model: ModelOption = Field(None, validate_default=True, description="By default, the spec's `judge_model`.")

    def remote_models(self) -> list[Model]:
        return [self.model]

    def model_version(self) -> Version:
        return self.model.version

    def prompt_names(self) -> frozenset[str]:
        """The fields of the case that its prompts use."""
        return frozenset().union(*(prompt.names for prompt in self.prompts().values())) - self.supplies

    def required(self) -> tuple[Need, ...]:
        return (*self.needs, *sorted(self.prompt_names() - {*self.needs, *self.optional()}))

    @cached_property
    def lineage(self) -> Lineage:
        prompt = Version("prompt", {name: prompt.content() for name, prompt in self.prompts().items()})
        model = self.model_version()
        options = self.options()
        extract = {"extract": options.pop("extract")} if self.extract else {}
        judge = Version("judge", self._identity() | {"options": options, "prompt": prompt.hash, "model": model.hash})
        return Lineage(Version("metric", {"metric": self.name, "judge": judge.hash} | extract), judge, prompt, model)

    async def ask(
        self, session: Session, prompt: Prompt, variables: Fields, schema: dict[str, Any], read: Callable[[str], T]
    ) -> T:
        request = Request(prompt.render(variables), preferred=preferred(schema))
        return await session.ask(self.model, request, lambda reply: read(answer_text(reply)))

    def estimate_for(self, prompt: Prompt, variables: Fields, output_tokens: float) -> Estimate:
        characters = sum(len(message["content"]) for message in prompt.render(variables))
        return Estimate(self.model, 1, characters, output_tokens)


def preferred(schema: dict[str, Any], temperature: float = 0) -> dict[str, Any]:
    form = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema, "strict": True}}
    return {"temperature": temperature, "response_format": form}
