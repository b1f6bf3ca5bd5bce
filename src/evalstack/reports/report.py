"""The results of a run, as they are frozen in the store, printed as JSON and returned to Python."""

from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

from evalstack.core.records import Interval, JsonRecord
from evalstack.core.results.direction import Direction
from evalstack.labels.records import Calibration, CalibrationInForce
from evalstack.registry.records import RunStatus, StoredRun

RunState: TypeAlias = RunStatus | Literal["ungated"]


class Slice(JsonRecord):
    """A metric's value on the cases that have one label in one column."""

    column: str
    label: str
    value: float | None
    ci: Interval | None
    scored: int


class Corrected(JsonRecord):
    """The rate that people would have given, estimated from a judge's rate and their labels."""

    value: float
    ci: Interval | None
    labels: int
    method: Literal["PPI++", "Rogan-Gladen"]


class Coverage(JsonRecord):
    """The cases that were meant to be covered, and how many of them are not."""

    meant: int
    lost: float  # a case that lost some of its trials counts in part


class Screened(JsonRecord):
    """What a metric's screen did. Where it settled cases, the figure estimates what the judge alone would give."""

    signals: list[str]
    version: str | None = None
    pilot: int = 0
    settled: int = 0  # cases that the judge was not asked about
    calls_spared: int = 0
    audited: int = 0
    agreed: int = 0  # of the audited
    standard_error: float = 0  # its own, which the interval includes
    reach: float = 0  # a gate's limit this near to the figure is not the screen's to decide
    why_unused: str | None = None


class Result(JsonRecord):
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
    histogram: list[int] = []  # of the stored values, by tenths from 0 to 1
    trial_shares: dict[float, int] = {}  # how many cases pass each share of their trials
    skipped_by: dict[str, int] = {}
    coverage: Coverage | None = None
    version: str  # such as tone@3
    signature: str
    metric_version: str
    judge_version: str | None = None
    calibration: CalibrationInForce | str | None = None  # a judge without one has "never calibrated"
    drift: str | None = None
    corrected: Corrected | None = None
    not_corrected: str | None = None  # why its labels cannot correct the value
    partial: bool = False  # the run stopped early, so the value is biased and has no interval
    models_served: dict[str, int] = {}
    oldest_reused: datetime | None = None
    scale: tuple[float, float] | None = None
    parts: dict[str, float] = {}  # of a composite, with their shares
    when: str | None = None
    undirected: list[str] = []  # the metrics that `when` reads, of which nothing says which way is better
    all_passed: bool = False  # no case was left to score, since they did well on the metric that `when` reads
    sample: float | None = None
    sample_filled: bool = False  # it was too small for a gate, and so is larger than `sample`
    pass_at: float | None = None
    lower_is_better: bool = False
    screen: Screened | None = None
    calls_unreported: bool = False  # it reads the target's calls, of which no output in the run said anything

    @property
    def is_screened(self) -> bool:
        return bool(self.screen and self.screen.settled)

    @property
    def is_partial(self) -> bool:
        """Whether the run stopped, by choice or not, before it had tried all of this metric's cases."""
        return self.partial or self.missing > 0

    @property
    def unreached(self) -> int:
        return self.missing + self.skipped_by.get("stop_early", 0)

    @property
    def total(self) -> int:
        return self.scored + self.skipped + self.errors + self.missing


class SimulatorSummary(JsonRecord):
    """What the simulated user took for a conversation. None of it is in the target's own figures."""

    models_served: list[str]
    mean_tokens: float | None
    mean_cost_usd: float | None  # None where any is unknown


class TargetSummary(JsonRecord):
    """What one target produced in a run, how fast and at what cost."""

    target: str
    version: str
    outputs: int
    errors: int
    reused: int
    models_served: list[str]
    truncated: int  # answers cut off by the token limit
    median_latency_ms: float | None
    p95_latency_ms: float | None
    mean_tokens: float | None
    mean_cost_usd: float | None  # None where any is unknown
    ended: dict[str, int] = {}  # of conversations and agents: how many ended for each reason
    mean_turns: float | None = None
    tool_errors: int = 0
    simulator: SimulatorSummary | None = None


class GateOutcome(JsonRecord):
    """Whether one rule of a gate passed on one target, and why."""

    metric: str
    target: str
    rule: str
    passed: bool
    reason: str


class Moved(JsonRecord):
    """A case whose value differs between the two sides of a comparison."""

    case_id: str
    a: float
    b: float
    score_a: int | None = None
    score_b: int | None = None


class Split(JsonRecord):
    """A move between two runs whose judges differ, split into the system's part and the judge's."""

    total: float
    system: float
    judge: float
    judge_ci: Interval | None


class Compared(JsonRecord):
    """One metric on two sides, and B minus A on the cases that both scored."""

    metric: str
    target: str
    target_a: str
    a: float | None
    b: float | None
    difference: float | None = None
    ci: Interval | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    p_worse: float | None = None  # one-sided
    pairs: int
    unpaired: int
    coverage: Coverage | None = None  # of A's cases; None across versions
    smallest_p: float = 1  # the lowest `p_worse` that so few cases or clusters could give
    screen_reach: float = 0  # how far screens, on either side, may have moved the difference
    verdict: Literal["better", "worse", "unclear", "incomparable"] = "unclear"
    summary: str = ""
    detectable: float | None = None
    pairs_needed: int | None = None
    split: Split | None = None
    moved: list[Moved] = []  # the few that moved most
    fell: int | None = None  # how many cases did
    rose: int | None = None
    pass_at: float | None = None  # B's, at which both are read
    pass_at_a: float | None = None  # A's own
    lower_is_better: bool = False

    @property
    def sign(self) -> int:
        """`difference` times this is positive for an improvement."""
        return Direction(self.lower_is_better).sign


class Change(JsonRecord):
    """One difference in data, target, metric or judge between two runs."""

    of: str
    part: str
    diff: str


class KindChange(JsonRecord):
    """How many cases of each side fail in one way."""

    metric: str
    target: str
    name: str
    a: int
    b: int
    change: Literal["new", "grew", "same", "shrank", "gone"]  # as a share of the scored cases
    could_be_noise: bool
    grouped_by: str
    is_estimated: bool  # from a sample of the failures


class Comparison(JsonRecord):
    """Two runs or two targets: how each metric moved, and what changed between them."""

    a: str
    b: str
    results: list[Compared]
    changes: list[Change]
    not_in_both: list[str]
    kinds: list[KindChange] = []
    notes: list[str] = []
    altered: bool = False  # a run does not match its seal, as the notes say


class Usage(JsonRecord):
    """What a run spent on remote models. Reused replies cost nothing, and are not counted."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0  # None where only calls of unknown cost were made
    unpriced_calls: int = 0  # replies whose cost is unknown, and so not in cost_usd


class Report(JsonRecord):
    """The state and the results of one run."""

    run: str
    spec: str
    status: RunStatus
    started_at: datetime
    seconds: float | None = None
    cases: int
    model_made_cases: int = 0
    window: tuple[datetime, datetime] | None = None
    results: list[Result]
    produced: list[TargetSummary] = []
    gates: list[GateOutcome] = []
    baseline: str | None = None
    against_baseline: list[Compared] = []
    usage: Usage
    stopped: str | None = None  # why the run ended early
    notes: list[str] = []
    pruned_at: datetime | None = None
    seal: str | None = None  # it covers the stored report, and so is not stored in it
    altered: bool = False  # the store no longer matches that seal

    @classmethod
    def frozen_in(cls, run: StoredRun) -> Self | None:
        """The report that was stored when a run finished. One that is running, or was killed, has none."""
        return cls.model_validate(run.report | {"pruned_at": run.pruned_at}) if run.report else None

    @property
    def state(self) -> RunState:
        """The status, except that a run without gates has passed nothing."""
        return "ungated" if self.status == "passed" and not self.gates else self.status

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(result.target for result in self.results))

    def name_of(self, metric: str, target: str) -> str:
        """A metric's id, with its target where the run has several."""
        return f"{metric} [{target}]" if len(self.targets) > 1 else metric

    def gates_of(self, result: Result) -> list[GateOutcome]:
        return [gate for gate in self.gates if (gate.metric, gate.target) == (result.metric, result.target)]


class Calibrations(JsonRecord):
    """What one `calibrate` found for the judges of a spec."""

    run: str
    spec: str
    judges: list[Calibration]
    usage: Usage
