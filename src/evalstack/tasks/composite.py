"""A weighted mean of other metrics."""

from typing import Any

from pydantic import PositiveFloat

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

    @staticmethod
    def settings(name: str, parts: list[Metric], weights: list[Any]) -> dict[str, Any]:
        fields = {f"part{index}": part.label for index, part in enumerate(parts)}
        return {"id": name, "weights": weights, "parts": [part.lineage.own.hash for part in parts], "fields": fields}

    def required(self) -> tuple[Need, ...]:
        return tuple(self.fields)

    def shares(self) -> dict[str, float]:
        return {
            part: weight / sum(self.weights) for part, weight in zip(self.fields.values(), self.weights, strict=True)
        }

    def signature(self) -> str:
        return " + ".join(f"{share:.0%} {part}" for part, share in self.shares().items())

    def score(self, case: Fields) -> float:
        values = (max(0.0, case[part]) for part in self.fields)  # a cosine can be negative
        weighted = sum(value * weight for value, weight in zip(values, self.weights, strict=True))
        return float(weighted / sum(self.weights))
