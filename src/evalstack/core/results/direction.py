"""Which way a metric is better, and so which of its values fail. `Spec.direction_of` decides it for a metric."""

from dataclasses import dataclass
from typing import Any

from evalstack.core.results.scores import TOLERANCE


def reaches(value: Any, pass_at: float) -> Any:
    """Whether a value is at `pass_at` or above, whatever the rounding. It may also be an array, or a column in SQL."""
    return value >= pass_at - TOLERANCE


@dataclass(frozen=True)
class Direction:
    """Where lower is better, the metric measures what must not happen, and reaching `pass_at` is the failure."""

    lower_is_better: bool = False
    pass_at: float | None = None

    @property
    def sign(self) -> int:
        """A difference times this is positive for an improvement."""
        return -1 if self.lower_is_better else 1

    def fails(self, value: Any) -> Any:
        """Whether a value fails. It may also be an array of values, or a column in SQL."""
        if not self.lower_is_better:
            return value < (1 if self.pass_at is None else self.pass_at) - TOLERANCE
        return value > TOLERANCE if self.pass_at is None else reaches(value, self.pass_at)

    @property
    def failing_values(self) -> str:
        """The values that fail, in words, such as `under 0.75`."""
        if not self.lower_is_better:
            return f"under {1 if self.pass_at is None else self.pass_at:g}"
        return "above 0" if self.pass_at is None else f"at {self.pass_at:g} or above"
