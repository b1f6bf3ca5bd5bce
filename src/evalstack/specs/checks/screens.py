"""Which metrics can have a `screen`, and what in a spec leaves one nothing to do."""

from collections.abc import Sequence

from evalstack.specs.checker import Checker
from evalstack.specs.entries import Entry
from evalstack.specs.sections import Gate
from evalstack.specs.wiring import WiredMetric
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import Metric


def has_two_verdicts(metric: Metric) -> bool:
    """Whether its headline is a rate of passes or of wins, which a screen can estimate."""
    scale = getattr(metric, "scale", None)
    return metric.pass_at is not None or bool(metric.compared()) or (isinstance(scale, Scale) and scale.is_binary)


def check_screen(entry: Entry, checker: Checker) -> None:
    """Report a screen on a metric that has no verdict for it to predict."""
    if entry.metric and entry.metric.screen and not has_two_verdicts(entry.metric):
        what = f"A screen predicts pass or fail, and `{entry.id}` gives a grade."
        checker.add(entry.place / "screen", what, "Give it a `pass_at` or, for a rubric, `scale: pass_fail`.")


def why_all_are_judged(metric: str, metrics: Sequence[WiredMetric], gates: Sequence[Gate]) -> str | None:
    """What reads a metric case by case, where the audit of a screen could not correct it. `gates` are its own."""
    for other in metrics:
        if metric in other.waits_for:
            return f"`{other.id}` reads its verdict of each case"
    if any(gate.min_trials is not None for gate in gates):
        return "a `min_trials` gate reads its verdict of each case"
    return None
