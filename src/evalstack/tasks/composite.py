"""A weighted mean of other metrics."""

from typing import Any

from pydantic import Field, PositiveFloat

from evalstack.core.cases import Fields
from evalstack.tasks.metric import Metric, Need


class Composite(Metric):
    """A weighted mean of other metrics.

    Its parts are known by their versions and their order, so that renaming one changes nothing.
    """

    name = "composite"
    layer = "composite"
    needs = ()
    weights: list[PositiveFloat]
    parts: list[str]
    inverted: list[int] = Field([])  # the places of the parts that count as 1 minus their value

    @staticmethod
    def settings(name: str, parts: list[Metric], weights: list[Any]) -> dict[str, Any]:
        fields = {f"part{index}": part.label for index, part in enumerate(parts)}
        return {"id": name, "weights": weights, "parts": [part.lineage.own.hash for part in parts], "fields": fields}

    def required(self) -> tuple[Need, ...]:
        return tuple(self.fields)

    def shares(self) -> dict[str, float]:
        """That of an inverted part is negative."""
        weights = (-weight if at in self.inverted else weight for at, weight in enumerate(self.weights))
        return {part: weight / sum(self.weights) for part, weight in zip(self.fields.values(), weights, strict=True)}

    def signature(self) -> str:
        shares = self.shares().items()
        return " + ".join(f"{abs(share):.0%} {part if share > 0 else f'(1 - {part})'}" for part, share in shares)

    def score(self, case: Fields) -> float:
        given = (max(0.0, case[part]) for part in self.fields)  # a cosine can be negative
        values = (1 - value if at in self.inverted else value for at, value in enumerate(given))
        weighted = sum(value * weight for value, weight in zip(values, self.weights, strict=True))
        return float(weighted / sum(self.weights))
