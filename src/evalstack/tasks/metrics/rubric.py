"""A model grades an answer against criteria."""

import re
from typing import Any, Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_list, as_text
from evalstack.core.options import PromptOption
from evalstack.core.scores import Score
from evalstack.models.gateway import Session, Unreadable
from evalstack.tasks.judge import Judge, prompt_field
from evalstack.tasks.metric import Estimate
from evalstack.tasks.replies import object_with, schema_of
from evalstack.tasks.scales import Scale, ScaleOption

_LABELLED_SCORE = re.compile(
    r"(?:^|[.!?]\s)[\s*#>-]*(?:final |overall )?score[ *]*[:=][ *]*(.+?)[ *]*(?:[.,;:](?!\d)| [-–(]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_REASON_TOKENS = 60


class Rubric(Judge):
    """A judge's grade against your criteria, mapped to 0..1."""

    name = "rubric"
    needs = ("output",)
    supplies = frozenset({"criteria", "levels", "binary", "best", "worst", "form", "references"})

    criteria: str | None = Field(
        None, description="What a good answer does, in words that two people would apply alike."
    )
    scale: ScaleOption = Field(
        Scale(1, 5), description="`[1, 5]`, `pass_fail`, labels from worst to best, or levels with descriptions."
    )
    prompt: PromptOption = prompt_field("rubric", "Your own prompt")

    @model_validator(mode="after")
    def _has_criteria(self) -> Self:
        if "criteria" in self.prompt.names and not (self.criteria or "").strip():
            raise ValueError("A rubric needs `criteria`, or a `prompt` of your own.")
        return self

    def optional(self) -> tuple[str, ...]:
        return ("input", "messages", "reference")

    def scale_range(self) -> tuple[float, float] | None:
        return (self.scale.low, self.scale.high) if isinstance(self.scale, Scale) and not self.scale.labels else None

    async def assess(self, case: Fields, session: Session) -> Score:
        schema = schema_of(reason={"type": "string"}, score=self.scale.json_schema())
        return await self.ask(
            session, self.prompt, self._variables(case), schema, lambda text: read_grade(text, self.scale)
        )

    def estimate(self, case: Fields) -> list[Estimate]:
        return [self.estimate_for(self.prompt, self._variables(case), _REASON_TOKENS)]

    def _variables(self, case: Fields) -> dict[str, Any]:
        levels = self.scale.levels
        return dict.fromkeys(self.optional()) | {
            **case,
            "output": as_text(case["output"]),
            "criteria": self.criteria,
            "levels": self.scale.descriptions,
            "binary": self.scale.is_binary,
            "worst": levels[0],
            "best": levels[-1],
            "form": self.scale.form,
            "references": as_list(case.get("reference")),
        }


def read_grade(text: str, scale: Scale) -> Score:
    """JSON, a line such as `Score: 5`, or the grade alone."""
    if verdict := object_with("score", text):
        answers, reason = [verdict["score"]], as_text(verdict.get("reason") or verdict.get("reasoning"))
    elif answers := _LABELLED_SCORE.findall(text):
        reason = text
    elif len(text) <= 30:
        answers, reason = [text], ""
    else:
        raise Unreadable("The reply has no `score`.")
    try:
        values = {scale.value(answer) for answer in answers}
    except ValueError as error:
        raise Unreadable(f"The reply has no usable `score`: {error}") from None
    if len(values) > 1:
        raise Unreadable("The reply gives more than one `score`.")
    return Score(values.pop(), reason or None, details={"score": answers[0]})
