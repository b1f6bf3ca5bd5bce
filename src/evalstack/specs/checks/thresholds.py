"""Gates and `pass_at` see a value from 0 to 1, whatever scale a metric shows."""

from collections.abc import Collection, Mapping

from evalstack.core.cases import RECORDED
from evalstack.core.errors import suggest
from evalstack.core.templating import templates
from evalstack.specs.checker import Checker, Place
from evalstack.specs.entries import Entry
from evalstack.specs.sections import Gate
from evalstack.tasks.metric import Metric


def check_gate(
    gate: Gate, place: Place, entries: Mapping[str, Entry], targets: Collection[str], checker: Checker
) -> None:
    """Report a gate that names no metric or target of the spec, or whose threshold the metric cannot have."""
    if gate.target is not None and gate.target not in targets:
        checker.add(place / "target", f"There is no target `{gate.target}`.", suggest(gate.target, targets))
    if gate.metric not in entries:
        checker.add(
            place / "metric", f"There is no metric `{gate.metric}` in this spec.", suggest(gate.metric, entries)
        )
    elif metric := entries[gate.metric].metric:
        if metric.compared() and gate.target not in (None, challenger := _challenger(metric, targets)):
            what = f"`{gate.metric}` compares two answers, and has one result, under `{challenger}`."
            checker.add(place / "target", what, "Remove `target`.")
        if gate.min_kappa is not None and not metric.lineage.judge:
            checker.add(place / "min_kappa", f"`{gate.metric}` is no judge, and so has no calibration.")
        for key in ("min", "max"):
            check_threshold(getattr(gate, key), key, place, metric, checker)


def _challenger(metric: Metric, targets: Collection[str]) -> str:
    live = (name for name in reversed(metric.compared().values()) if name in targets and name != RECORDED)
    return next(live, RECORDED)


def check_condition(entry: Entry, entries: Mapping[str, Entry], checker: Checker) -> None:
    """Report a `when` that compares a metric with a number outside that metric's range."""
    when = entry.metric.when if entry.metric else None
    for name, number in templates.thresholds_in(when) if when else ():
        metric = entries[name].metric if name in entries and name != entry.id else None
        if metric and (fix := conversion(number, metric)):
            checker.add(entry.place / "when", f"{number:g} is outside {metric.floor:g}..1, the range of `{name}`.", fix)


def check_threshold(value: float | None, key: str, place: Place, metric: Metric, checker: Checker) -> None:
    """Report a threshold outside the metric's range, with what was probably meant."""
    if value is not None and (fix := conversion(value, metric)):
        checker.add(
            place / key, f"`{key}: {value:g}` is outside {metric.floor:g}..1, the range of `{metric.label}`.", fix
        )


def conversion(value: float, metric: Metric) -> str | None:
    """For a threshold outside the range of values, what was probably meant."""
    if metric.floor <= value <= 1:
        return None
    if (scale := metric.scale_range()) and scale[0] <= value <= scale[1]:
        low, high = scale
        return f"For {value:g} on the scale {low:g} to {high:g}, write {(value - low) / (high - low):g}."
    return f"For {value:g}%, write {value / 100:g}." if 1 < value <= 100 else "Write a value within that range."
