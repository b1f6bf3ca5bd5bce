"""Gates, which never pass on nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from evalstack.reports.measures import TOLERANCE
from evalstack.reports.report import GateOutcome, Result
from evalstack.reports.wording import count
from evalstack.specs.sections import RULES, Gate


def outcomes(gates: Sequence[Gate], results: Sequence[Result]) -> list[GateOutcome]:
    return [
        GateOutcome(metric=result.metric, target=result.target, rule=rule, passed=passed, reason=reason)
        for gate in gates
        for result in results
        if result.metric == gate.metric and gate.target in (None, result.target)
        for rule, passed, reason in _rules(gate, result)
    ]


def _rules(gate: Gate, result: Result) -> Iterator[tuple[str, bool, str]]:
    for rule in RULES:
        if (limit := getattr(gate, rule)) is not None:
            obstacle = _obstacle(gate, result)
            yield f"{rule} {limit:g}", *((False, obstacle) if obstacle else _CHECKS[rule](limit, result))


def _bounded(limit: float, result: Result, sign: int) -> tuple[bool, str]:
    value = result.value or 0
    if sign * (value - limit) >= -TOLERANCE:
        return True, f"{value:.4g} meets {limit:g}."
    return False, f"{value:.4g} is {'below' if sign > 0 else 'above'} {limit:g}."


def _each_case(limit: float, result: Result) -> tuple[bool, str]:
    short = sum(cases for share, cases in result.trial_shares.items() if share < limit - 0.005)  # 2 of 3 meets 0.67
    return not short, f"{count(short, 'case')} passed under {limit:.0%} of the trials."


_CHECKS: dict[str, Callable[[float, Result], tuple[bool, str]]] = {
    "min": partial(_bounded, sign=1),
    "max": partial(_bounded, sign=-1),
    "min_trials": _each_case,
}


def _obstacle(gate: Gate, result: Result) -> str | None:
    """Why the value cannot stand for the cases that were meant to be scored."""
    unwanted = result.skipped_by.get("data", 0)
    meant = result.scored + result.errors + unwanted
    if result.missing:
        return f"The run did not reach {result.missing:,} of its cases."
    if result.value is None:
        return "Nothing was scored."
    if unwanted > gate.max_skipped * meant + TOLERANCE:
        return f"{unwanted:,} of {meant:,} cases were skipped, over `max_skipped` ({gate.max_skipped:.0%})."
    return None
