"""Which way is better, where a result turns on it. A `max` gate only suggests that, so a doubt is refused."""

from collections.abc import Mapping
from dataclasses import replace

from evalstack.specs.checker import Checker, Place
from evalstack.specs.entries import Entry
from evalstack.specs.sections import Spec
from evalstack.tasks.composite import Composite
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import Metric
from evalstack.tasks.search import Search
from evalstack.tasks.user_code.custom import Custom

_RIGHT_ANSWERS = frozenset({"reference", "expected_tool_calls", "relevance"})
_LIMITS = frozenset({"latency", "cost", "tokens", "length"})


def has_right_answer(metric: Metric) -> bool:
    """Whether it compares the output with what was expected."""
    return not _RIGHT_ANSWERS.isdisjoint(metric.required())


def with_directions(entries: Mapping[str, Entry], spec: Spec, top: Place, checker: Checker) -> dict[str, Entry]:
    """The entries, in whose composites all parts pull the same way."""
    settled = dict(entries)
    for name, entry in entries.items():
        if isinstance(entry.metric, Composite):
            settled[name] = replace(entry, metric=_aligned(entry.metric, settled, spec, entry.place, checker))
        elif getattr(entry.metric, "over", None) == "turns" and entry.metric and _is_lower_better(entry.metric, spec):
            what = f"Lower is better for `{name}`, but `over: turns` counts a turn that the target lost as 0."
            checker.add(
                entry.place, what, "Word the criteria so that a good answer scores high, and gate it with `min`."
            )
        if entry.metric and not _is_lower_better(entry.metric, spec):
            _refuse_upside_down_scale(entry.metric, entry.place, checker)
        elif isinstance(entry.metric, Search) and (why := entry.metric.why_it_cannot_fail(lower_is_better=True)):
            checker.add(entry.place, why)
    for index, gate in enumerate(spec.gates):
        metric = settled[gate.metric].metric if gate.metric in settled else None
        if gate.max is not None and metric and _is_capped_by_mistake(metric, spec):
            what = f"`{gate.metric}` is the share of cases that keep its rule, so `max` passes when all break it."
            fix = "Gate it with `min`, such as `min: 0.95`. If the cap is meant, give the metric `lower_is_better`."
            checker.add(top / "gates" / index / "max", what, fix)
        elif gate.max_drop is not None and metric and _is_in_doubt(metric, gate.target, spec):
            what = f"`{gate.metric}` is only capped by a `max`, so it is not clear whether a rise or a fall is worse."
            fix = "Give the metric `lower_is_better: true` or `false`."
            checker.add(top / "gates" / index / "max_drop", what, fix)
    return settled


def _refuse_upside_down_scale(metric: Metric, place: Place, checker: Checker) -> None:
    if isinstance(scale := getattr(metric, "scale", None), Scale) and scale.ends_with_its_worst:
        what = f"A scale runs from worst to best, so `{scale.best}` would score 1 and `{scale.worst}` 0."
        checker.add(place, what, "Turn the scale round, or give the metric `lower_is_better: true`.")


def _is_capped_by_mistake(metric: Metric, spec: Spec) -> bool:
    """`{metric: cost, max: 0.05}` reads as a limit in dollars, and a ban with `max: 0` as "never"."""
    is_a_rule = metric.name in _LIMITS or getattr(metric, "negate", None) is True
    is_undirected = metric.lower_is_better is None and not isinstance(metric, Custom)
    return is_a_rule and is_undirected and bool(spec.is_only_capped(metric.label))


def _is_in_doubt(metric: Metric, target: str | None, spec: Spec) -> bool:
    """A cap on agreement with the right answer may guard against a leak, and another target's says too little."""
    if metric.lower_is_better is not None or isinstance(metric, Composite):
        return False
    if spec.is_only_capped(metric.label, target) is None:
        return bool(spec.is_capped(metric.label))
    targets = [target] if target else [None, *(gate.target for gate in spec.gates)]
    return has_right_answer(metric) and any(spec.is_only_capped(metric.label, each) for each in targets)


def _aligned(composite: Composite, entries: Mapping[str, Entry], spec: Spec, place: Place, checker: Checker) -> Metric:
    """Without bounds of its own, lower is better if that holds for all parts. An opposed part is inverted."""
    parts = [metric for name in composite.fields.values() if (metric := entries[name].metric)]
    lower = [_is_lower_better(part, spec) for part in parts]
    is_capped = spec.is_only_capped(composite.label)
    is_inherited = is_capped is None and all(lower)
    opposed = [at for at, is_lower in enumerate(lower) if is_lower not in (None, is_capped or is_inherited)]
    for part in (parts[at] for at in opposed):
        if part.lower_is_better is None and not isinstance(part, Composite):
            what = f"By their gates, `{part.label}` and `{composite.label}` are better in opposite directions."
            fix = f"Give `{part.label}` `lower_is_better: true` or `false`. An opposed part counts as 1 - value."
            checker.add(place / part.label, what, fix)
    return composite.changed(inverted=opposed, lower_is_better=is_inherited or None)


def _is_lower_better(metric: Metric, spec: Spec) -> bool | None:
    """None where nothing says."""
    return spec.is_only_capped(metric.label) if metric.lower_is_better is None else metric.lower_is_better
