"""The sections of a spec."""

from itertools import takewhile
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from evalstack.core.options import Options, Share, Texts
from evalstack.core.results.direction import Direction
from evalstack.core.results.labels import FEWEST_LABELS
from evalstack.datasets.source import Source
from evalstack.models.budget import Budget
from evalstack.models.model import Model
from evalstack.tasks.conversations.settings import Conversation
from evalstack.tasks.metric import Layer, Metric

LAYERS: tuple[Layer, ...] = ("objective", "judge", "rag", "agent")
RULES = ("min", "max", "max_drop", "min_trials", "min_kappa")
FEWEST_CASES = 30  # that may speak for a larger set in a gate


class Gate(Options):
    """A condition that a run must meet to pass."""

    metric: str = Field(description="The id of the metric.")
    target: str | None = Field(None, description="Gate only this target. By default, each one.")
    min: float | None = Field(None, description="The lowest headline value that passes, from 0 to 1.")
    max: float | None = Field(None, description="The highest headline value that passes.")
    max_drop: Share | None = Field(
        None, description="The largest change for the worse against the baseline, on the cases that both scored."
    )
    significant: bool = Field(
        False, description="A fall past `max_drop` fails only if noise is unlikely to explain it."
    )
    min_kappa: float | None = Field(
        None, ge=-1, le=1, description="The lowest kappa of the calibration in force for this judge version."
    )
    min_labels: int = Field(
        FEWEST_LABELS, ge=1, description="For `min_kappa`: the fewest labelled outputs that the calibration may have."
    )
    min_trials: Share | None = Field(None, description="The share of its trials that every case must pass.")
    max_skipped: Share = Field(
        0.1, description="The share of cases that may lack a score, or a pair in the baseline, other than by choice."
    )

    @model_validator(mode="after")
    def _has_a_threshold(self) -> Self:
        if all(getattr(self, rule) is None for rule in RULES):
            raise ValueError(f"A gate needs one of: {', '.join(RULES)}.")
        if self.min_kappa is None and self.min_labels != FEWEST_LABELS:
            raise ValueError("`min_labels` is the size that `min_kappa` asks of a calibration. Give `min_kappa` too.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so this gate could never pass.")
        return self

    def covers(self, metric: str, target: str) -> bool:
        return metric == self.metric and self.target in (None, target)


class Human(Options):
    """People's labels, which keep the judges honest."""

    labels: dict[str, Texts] = Field(
        {}, description="For a judge's id, the column of labels on its scale, or one for each rater."
    )
    notes: dict[str, Texts] = Field({}, description="For a judge's id, the columns in which raters say why.")
    sample: float | None = Field(
        None, gt=0, le=1, description="The share of cases queued for review. They are always judged too."
    )
    random: bool = Field(
        False, description="The labelled rows are a uniform random sample, so that they can correct the rate."
    )
    made_by: Literal["human", "model"] = Field("human", description="Labels by a model are never counted as people's.")


class Spec(Options):
    """An evaluation stack. Only `name`, `dataset` and one metric are required."""

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)] = Field(
        description="Runs with one name form one history."
    )
    description: str | None = Field(None, description="For people; it changes nothing.")
    dataset: Source = Field(description="A path, or a mapping.")
    models: dict[str, Model] = Field({}, description="Models by name, beside those in registry/models.")
    judge_model: str | None = Field(None, description="The model of every judge that names none.")
    targets: dict[str, Any] = Field(
        {}, description="The systems to call, by name. By default the data's `output` is scored."
    )
    conversation: Conversation | None = Field(None, description="Several turns with each target, in place of one.")
    repeats: int = Field(1, ge=1, le=1000, description="Trials of each target on each case.")
    objective: list[Any] = Field([], description="Metrics for answers with one correct value.")
    judge: list[Any] = Field([], description="Metrics for free text.")
    rag: list[Any] = Field([], description="Metrics for answers that rest on retrieved context.")
    agent: list[Any] = Field([], description="Metrics for systems that act before they answer.")
    composite: dict[str, dict[str, Annotated[float, Field(gt=0)]]] = Field(
        {}, description="Weighted means of other metrics: `{overall: {faithfulness: 2, tone: 1}}`."
    )
    human: Human = Field(Human(), description="Labels and review.")
    gates: list[Gate] = Field([], description="What a run must meet to exit with 0.")
    budget: Budget = Field(Budget(), description="A hard stop for each run.")
    max_error_rate: Share = Field(0, description="The share of a metric's cases that may end in an error.")

    def direction_of(self, metric: Metric, target: str) -> Direction:
        """Higher is better, unless the metric says otherwise or its gates only cap it, as for a rate of refusals."""
        if metric.lower_is_better is not None:
            return Direction(metric.lower_is_better, metric.pass_at)
        own = self.is_only_capped(metric.label, target)
        return Direction(bool(self.is_capped(metric.label) if own is None else own), metric.pass_at)

    def is_capped(self, metric: str) -> bool | None:
        """By its own gates or, where they do not say, by those of all the composites that it is a part of."""
        if (own := self.is_only_capped(metric)) is not None:
            return own
        later = takewhile(lambda name: name != metric, reversed(self.composite))
        wholes = {self.is_capped(name) for name in later if metric in self.composite[name]} - {None}
        return all(wholes) if wholes else None

    def is_only_capped(self, metric: str, target: str | None = None) -> bool | None:
        """Whether its gates, on one target or on any, have a `max` and no floor. None where they have neither."""
        gates = [gate for gate in self.gates if gate.metric == metric and (not target or gate.covers(metric, target))]
        if any(gate.min is not None or gate.min_trials is not None for gate in gates):
            return False
        return any(gate.max is not None for gate in gates) or None

    def min_labels(self, metric: str) -> int:
        """The size from which a judge's calibration counts."""
        asked = (gate.min_labels for gate in self.gates if gate.metric == metric and gate.min_kappa is not None)
        return min(asked, default=FEWEST_LABELS)
