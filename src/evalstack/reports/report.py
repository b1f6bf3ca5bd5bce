"""The results of a run, as they are frozen in the store, printed as JSON and returned to Python."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

RunStatus: TypeAlias = Literal["running", "passed", "failed", "incomplete", "no_data", "crashed"]
Interval: TypeAlias = tuple[float, float]


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class Slice(Part):
    column: str
    label: str
    value: float | None
    ci: Interval | None
    scored: int


class Result(Part):
    """One metric on one target."""

    metric: str
    target: str
    layer: str
    value: float | None = None
    ci: Interval | None = None
    scored: int = 0
    skipped: int = 0
    errors: int = 0
    reused: int = 0
    missing: int = 0  # cases that the run did not reach
    details: dict[str, Any] = {}
    details_ci: dict[str, Interval] = {}
    slices: list[Slice] = []
    trial_shares: dict[float, int] = {}  # how many cases pass each share of their trials
    skipped_by: dict[str, int] = {}
    version: str  # such as tone@3
    signature: str
    metric_version: str
    judge_version: str | None = None
    models_served: dict[str, int] = {}
    oldest_reused: datetime | None = None
    scale: tuple[float, float] | None = None
    parts: dict[str, float] = {}  # of a composite, with their shares
    when: str | None = None
    sample: float | None = None
    pass_at: float | None = None

    @property
    def total(self) -> int:
        return self.scored + self.skipped + self.errors + self.missing


class TargetSummary(Part):
    target: str
    version: str
    outputs: int
    errors: int
    reused: int
    truncated: int  # answers cut off by the token limit
    median_latency_ms: float | None
    p95_latency_ms: float | None
    mean_tokens: float | None
    mean_cost_usd: float | None  # None where any is unknown


class GateOutcome(Part):
    metric: str
    target: str
    rule: str
    passed: bool
    reason: str


class Usage(Part):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    unpriced_calls: int = 0  # replies whose cost is unknown, and so not in cost_usd


class Report(Part):
    run: str
    spec: str
    status: RunStatus
    started_at: datetime
    seconds: float | None = None
    cases: int
    results: list[Result]
    produced: list[TargetSummary] = []
    gates: list[GateOutcome] = []
    usage: Usage
    stopped: str | None = None  # why the run ended early
    notes: list[str] = []

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(result.target for result in self.results))
