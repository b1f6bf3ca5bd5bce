"""Runs, steps, scores and labels as the queries return them. `tables.py` says what each column means."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from sqlalchemy import Column, Table

from evalstack.core.results.scores import SkipCause, Status
from evalstack.core.results.step_settings import StepSettings
from evalstack.registry.types import AnyRow

RunStatus: TypeAlias = Literal["running", "passed", "failed", "incomplete", "no_data", "crashed"]
WITH_VERDICT: tuple[RunStatus, ...] = ("passed", "failed")  # it scored all that it should have
DecidedBy: TypeAlias = Literal["metric", "judge", "screen"]


def columns_for(record: type, table: Table) -> list[Column[Any]]:
    """The columns that a record has fields for, in the order of the fields."""
    return [table.c[field.name] for field in fields(record)]


@dataclass(frozen=True)
class StoredRun:
    """A row of `runs`."""

    number: int
    id: str
    kind: str
    spec: str
    spec_path: str
    spec_text: str
    git_commit: str | None
    evalstack_version: str
    dataset_hash: str
    cases: int
    status: RunStatus  # still `running` after a kill: `runs.status_of` tells the two apart
    started_at: datetime
    finished_at: datetime | None
    alive_at: datetime
    process: tuple[str, int, float]  # host, process id and start time
    shuffle_seed: int | None
    flow: str | None
    pins_baseline: bool | None
    window_start: datetime | None
    window_end: datetime | None
    window_closed: bool | None
    pruned_at: datetime | None
    flow_run: str | None
    report: dict[str, Any] | None  # as JSON: `Report.frozen_in` reads it
    progress: list[dict[str, Any]] | None
    cancelled_at: datetime | None
    model_made_cases: int | None  # None in a run of release 0.1

    @property
    def window(self) -> tuple[datetime, datetime] | None:
        """The span of time whose rows a query gave it."""
        return (self.window_start, self.window_end) if self.window_start and self.window_end else None


@dataclass(frozen=True)
class StoredStep:
    """A row of `steps`: the call of a target or, as a `MetricStep`, one metric on one target."""

    id: int
    run: int
    target: str
    metric: str | None
    layer: str | None
    label: str  # such as tone@3
    version: str
    judge_version: str | None
    prompt_version: str | None
    model_version: str | None
    settings: StepSettings

    @staticmethod
    def from_row(row: AnyRow) -> "StoredStep":
        kind = MetricStep if row.metric else StoredStep
        values = row._asdict()
        values["settings"] = StepSettings.from_json(row.settings)
        return kind(**values)


@dataclass(frozen=True)
class MetricStep(StoredStep):
    """A step that scores, and so has a metric and a layer."""

    metric: str
    layer: str


def metric_steps(steps: Iterable[StoredStep]) -> list[MetricStep]:
    """The steps that score, in their order."""
    return [step for step in steps if isinstance(step, MetricStep)]


def target_steps(steps: Iterable[StoredStep]) -> dict[str, StoredStep]:
    """By target, the step that calls it. Recorded outputs have none."""
    return {step.target: step for step in steps if step.metric is None}


@dataclass(frozen=True, slots=True)
class StoredScore:
    """A row of `scores`, with its case and step, and with the text of the score that it reuses."""

    id: int
    run: int
    step: int
    metric: str
    target: str
    label: str
    case_id: str
    position: int
    trial: int
    status: Status
    skip_cause: SkipCause | None
    value: float | None
    reason: str | None
    details: dict[str, Any] | None
    calls: list[int] | None
    model_served: str | None
    computed_in: int
    computed_at: datetime
    decided_by: DecidedBy | None  # None where there is no value

    @property
    def scored_value(self) -> float:
        """The value, for code that has chosen scored cases only."""
        if self.value is None:
            raise ValueError(f"The score {self.id} has no value: its status is {self.status}.")
        return self.value


class ScorePlace(NamedTuple):
    """Where a score is, without its value."""

    id: int
    position: int
    trial: int


class ScoreCount(NamedTuple):
    """How many scores of a step are alike in these respects."""

    status: Status
    skip_cause: SkipCause | None
    model_served: str | None
    reused: bool
    n: int
    oldest: datetime


@dataclass(frozen=True)
class StoredLabel:
    """A row of `labels`: what one rater says of one output."""

    metric: str
    score: int
    subject: bytes
    value: float
    scale: str
    rater: str
    made_by: str
    origin: str
    note: str | None


@dataclass(frozen=True)
class ReviewLabel(StoredLabel):
    """A label from a review, with the judge's score beside which it was given."""

    spec: str
    created_at: datetime
    run_id: str
    step: int
    settings: StepSettings
    judged: float
