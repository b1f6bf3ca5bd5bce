"""What `tune` found, as it is reported."""

from typing import Literal

from evalstack.core.records import Interval, JsonRecord
from evalstack.labels.records import Calibration


class Candidate(JsonRecord):
    """One judge on the outputs that test it. Differences are to the present judge."""

    name: str
    verdict: Literal["present", "better", "as good", "unclear", "worse"]
    kappa: float | None
    accuracy: float
    difference: float | None = 0  # of kappa
    ci: Interval | None = None
    accuracy_difference: float = 0
    accuracy_ci: Interval | None = None
    p_value: float | None = None  # adjusted for the number of candidates
    labels_needed: int | None = None  # how many more would settle a verdict that is unclear
    usd_per_1000: float | None  # None where its model has no known price
    errors: int  # outputs that it gave no verdict on. For a candidate they count as wrong
    is_complete: bool  # its errors are within `max_error_rate`
    judge_version: str
    diff: str = ""  # of its YAML against the present judge's


class WrittenJudge(JsonRecord):
    """The recommended judge, saved."""

    file: str
    use: str  # its name in a spec
    is_in_use: bool  # the spec names this file already
    diff: str
    calibration: Calibration  # on the outputs that it learnt nothing from


class TuningForecast(JsonRecord):
    """The most that a tuning should take, given what is stored."""

    calls: int
    cost_usd: float | None  # None where no model's price is known
    unpriced: list[str]
    is_upper_bound: bool
    budget: dict[str, float]
