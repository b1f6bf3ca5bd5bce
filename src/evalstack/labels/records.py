"""What is known of a judge's agreement with people, as it is stored and reported."""

from datetime import datetime
from typing import Any

from evalstack.core.records import Interval, JsonRecord

NEVER_CALIBRATED = "never calibrated"


class TunedOn(JsonRecord):
    """What a calibrated judge was tuned from, and on which labels."""

    origin: str
    origin_version: str
    change: str
    labels: str  # a hash of them all
    chosen_among: int
    learnt_cases: list[str] = []  # ids of the labelled cases that were left out, because it learnt from them
    chosen_on: int = 0  # how many of the calibration's outputs served to choose it


class CalibrationInForce(JsonRecord):
    """The calibration in force for a judge version."""

    calibrated_at: datetime
    n: int
    accuracy: float | None
    kappa: float | None
    kappa_ci: Interval | None
    pass_at: float | None  # the threshold at which agreement was counted
    levels: list[str] = []  # on which it was counted
    errors: int = 0  # labelled outputs that the judge gave no readable verdict on
    skipped: int = 0  # and those in which it found nothing to score
    is_of_other_text: bool = False  # the metric's `extract` or output has changed since
    models_served: dict[str, int] = {}
    tuned: TunedOn | None = None
    kappa_after_choice: float | None = None


class Disagreement(JsonRecord):
    """An output on which the judge differs from a rater."""

    case_id: str
    score_id: int
    judge: float
    people: float
    reason: str | None = None
    notes: list[str] = []  # of the raters


class RaterAgreement(JsonRecord):
    """How well people agree with each other, and the judge with each of them, on the same outputs."""

    n: int
    alpha: float | None
    between: dict[str, float | None]
    judge_against: dict[str, float | None]


class Calibration(JsonRecord):
    """One judge version measured against people's labels."""

    metric: str
    version: str
    judge_version: str
    n: int
    errors: int
    skipped: int
    model_labels: int = 0  # left out
    in_examples: list[str] = []  # ids of the cases that are left out, because the judge is shown their labels
    tuned: TunedOn | None = None
    kappa_after_choice: float | None = None  # lowered for the luck of being the pick of several: what a gate reads
    in_force: bool = False
    labels_in_force: int | None = None  # of this or of a larger, earlier one; None where errors kept it out
    reading: int = 1  # the revision of how the judge's replies were read
    pass_at: float | None
    levels: list[str]
    confusion: list[list[float]] = []  # rows are people's levels
    accuracy: float | None = None
    accuracy_ci: Interval | None = None
    kappa: float | None = None  # with quadratic weights on an ordered scale
    kappa_ci: Interval | None = None
    kappa_unweighted: float | None = None
    spearman: float | None = None
    spearman_ci: Interval | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    consistency: float | None = None
    labels_needed: int = 0
    raters: RaterAgreement | None = None
    disagreements: list[Disagreement] = []
    probes: dict[str, Any] = {}
    drift: str | None = None
    notes: list[str] = []

    def for_store(self) -> dict[str, Any]:
        """As JSON, without reasons and notes, which may quote cases and could never be pruned from it."""
        return self.model_dump(mode="json", exclude={"disagreements": {"__all__": {"reason", "notes"}}})
