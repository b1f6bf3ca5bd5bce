"""Gates, which never pass on nothing."""

from collections.abc import Iterator, Sequence

from evalstack.reports.measures import TOLERANCE
from evalstack.reports.report import GateOutcome, Result
from evalstack.specs.sections import Gate


def outcomes(gates: Sequence[Gate], results: Sequence[Result]) -> list[GateOutcome]:
    return [
        GateOutcome(metric=result.metric, target=result.target, rule=rule, passed=passed, reason=reason)
        for gate in gates
        for result in results
        if result.metric == gate.metric and gate.target in (None, result.target)
        for rule, passed, reason in _rules(gate, result)
    ]


def _rules(gate: Gate, result: Result) -> Iterator[tuple[str, bool, str]]:
    for name, limit, sign in (("min", gate.min, 1), ("max", gate.max, -1)):
        if limit is None:
            continue
        if (obstacle := _obstacle(gate, result)) or result.value is None:
            yield f"{name} {limit:g}", False, obstacle or "Nothing was scored."
        elif sign * (result.value - limit) >= -TOLERANCE:
            yield f"{name} {limit:g}", True, f"{result.value:.4g} meets {limit:g}."
        else:
            yield f"{name} {limit:g}", False, f"{result.value:.4g} is {'below' if sign > 0 else 'above'} {limit:g}."


def _obstacle(gate: Gate, result: Result) -> str | None:
    """Why the value cannot stand for the cases that were meant to be scored."""
    unwanted = result.skipped_by.get("data", 0)
    meant = result.scored + result.errors + unwanted
    if result.missing:
        return f"The run did not reach {result.missing:,} of its cases."
    if result.scored and unwanted > gate.max_skipped * meant + TOLERANCE:
        return f"{unwanted:,} of {meant:,} cases were skipped, over `max_skipped` ({gate.max_skipped:.0%})."
    return None
