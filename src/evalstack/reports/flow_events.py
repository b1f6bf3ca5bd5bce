"""What has changed since a recurring flow last told anyone. Figures and ids only."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypedDict

from evalstack.registry.records import WITH_VERDICT
from evalstack.reports.evidence import is_short_through_outage
from evalstack.reports.gates import by_gate
from evalstack.reports.report import GateOutcome, Report
from evalstack.specs.sections import Gate

_TROUBLES = {"crashed": "A run crashed.", "incomplete": "A run is incomplete.", None: "Runs complete again."}


class GateState(TypedDict):
    """How one rule of a gate came out."""

    passed: bool
    reason: str


class State(TypedDict, total=False):
    """What a flow's recipients know. It is empty before its first run."""

    trouble: Literal["crashed", "incomplete"] | None
    gates: dict[str, GateState]  # by metric, target and rule
    drift: dict[str, str]  # by judge version
    served: dict[str, list[str]]  # the models behind each metric and target
    untold: list[str]  # failures of gates whose message could not be delivered


def after_crash(before: State) -> State:
    """The flow's state once a run has crashed."""
    return {**before, "trouble": "crashed"}


def after_run(before: State, report: Report, gates: Sequence[Gate], drifts: dict[str, str]) -> State:
    """The flow's state after a run. One that is incomplete can fail a gate, and recovers none."""
    served = {result.metric: list(result.models_served) for result in report.results}
    served |= {f"target {summary.target}": summary.models_served for summary in report.produced}
    state = before.copy()
    state["trouble"] = "incomplete" if report.status == "incomplete" else None
    state["drift"] = drifts
    state["served"] = before.get("served", {}) | {name: sorted(models) for name, models in served.items() if models}
    if report.status in WITH_VERDICT:
        state["gates"] = _by_name(report.gates)
    elif report.gates:
        state["gates"] = before.get("gates", {}) | _by_name(_failed_despite_errors(report, gates))
    return state


def after_failed_delivery(before: State, after: State, run: str | None) -> State:
    """The next run finds a change again while it lasts. A gate's failure is kept: its rows may be gone by then."""
    failed = {name: gate for name, gate in after.get("gates", {}).items() if not gate["passed"]}
    new = [f"{message} That was in run {run}." for _, message in _gate_events(before, failed)]
    return {**before, "gates": before.get("gates", {}) | failed, "untold": [*before.get("untold", []), *new]}


def _by_name(outcomes: Iterable[GateOutcome]) -> dict[str, GateState]:
    return {f"{g.metric} [{g.target}] {g.rule}": {"passed": g.passed, "reason": g.reason} for g in outcomes}


def _failed_despite_errors(report: Report, gates: Sequence[Gate]) -> Iterator[GateOutcome]:
    """A row's attempts are few, so a lasting outage would leave no complete run to find what these showed."""
    results = {(result.metric, result.target): result for result in report.results}
    for gate, outcomes in zip(gates, by_gate(gates, report), strict=True):
        for outcome in (each for each in outcomes if not each.passed):
            result = results.get((outcome.metric, outcome.target))
            if result and not result.missing and not is_short_through_outage(gate, result, 0):
                yield outcome


def events(before: State, after: State) -> Iterator[tuple[str, str]]:
    """What differs between two states, each as a kind of event and a sentence."""
    if (trouble := after.get("trouble")) != before.get("trouble"):
        yield trouble or "recovered", _TROUBLES[trouble]
    yield from (("gate_failed", message) for message in before.get("untold", []))
    yield from _gate_events(before, after.get("gates", {}))
    for judge, drift in after.get("drift", {}).items():
        if judge not in before.get("drift", {}):
            yield "drift", f"{judge} has drifted: {drift}."
    for name, models in after.get("served", {}).items():
        known = before.get("served", {}).get(name, models)
        if new := sorted(set(models) - set(known)):
            yield "model_changed", f"For {name}, the provider now serves {', '.join(new)}. It was {', '.join(known)}."


def _gate_events(before: State, gates: dict[str, GateState]) -> Iterator[tuple[str, str]]:
    for name, gate in gates.items():
        earlier = before.get("gates", {}).get(name)
        if gate["passed"] != (earlier["passed"] if earlier else True):
            word = "recovered" if gate["passed"] else "failed"
            yield f"gate_{word}", f"The gate {name} {word}: {gate['reason']}"
