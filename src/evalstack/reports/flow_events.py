"""What has changed since a recurring flow last told anyone. Figures and ids only."""

from collections.abc import Iterator
from typing import Literal, TypedDict

from evalstack.registry.records import WITH_VERDICT
from evalstack.reports.report import Report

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


def after_crash(before: State) -> State:
    """The flow's state once a run has crashed."""
    return {**before, "trouble": "crashed"}


def after_run(before: State, report: Report, drifts: dict[str, str]) -> State:
    """The flow's state after a run. One that is incomplete or has no data says nothing new of the gates."""
    served = {result.metric: list(result.models_served) for result in report.results}
    served |= {f"target {summary.target}": summary.models_served for summary in report.produced}
    state = before.copy()
    state["trouble"] = "incomplete" if report.status == "incomplete" else None
    state["drift"] = drifts
    state["served"] = before.get("served", {}) | {name: sorted(models) for name, models in served.items() if models}
    if report.status in WITH_VERDICT:
        state["gates"] = {
            f"{g.metric} [{g.target}] {g.rule}": {"passed": g.passed, "reason": g.reason} for g in report.gates
        }
    return state


def events(before: State, after: State) -> Iterator[tuple[str, str]]:
    """What differs between two states, each as a kind of event and a sentence."""
    if (trouble := after.get("trouble")) != before.get("trouble"):
        yield trouble or "recovered", _TROUBLES[trouble]
    for name, gate in after.get("gates", {}).items():
        earlier = before.get("gates", {}).get(name)
        if gate["passed"] != (earlier["passed"] if earlier else True):
            word = "recovered" if gate["passed"] else "failed"
            yield f"gate_{word}", f"The gate {name} {word}: {gate['reason']}"
    for judge, drift in after.get("drift", {}).items():
        if judge not in before.get("drift", {}):
            yield "drift", f"{judge} has drifted: {drift}."
    for name, models in after.get("served", {}).items():
        known = before.get("served", {}).get(name, models)
        if new := sorted(set(models) - set(known)):
            yield "model_changed", f"For {name}, the provider now serves {', '.join(new)}. It was {', '.join(known)}."
