"""A screen never decides a gate. These are the reasons for which the judge scores every case after all."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalstack.core.results.scores import TOLERANCE
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.reports.comparisons import pairing
from evalstack.reports.comparisons.baseline import Baseline
from evalstack.reports.comparisons.pairing import Side
from evalstack.reports.evidence import is_within_screen_error
from evalstack.specs.checks.screens import why_all_are_judged
from evalstack.specs.sections import Gate


def gates_on(step: Step, plan: Plan) -> list[Gate]:
    """The gates on a step's metric and target."""
    return [gate for gate in plan.stack.spec.gates if gate.covers(step.version_name, step.target)]


def before_any_call(step: Step, plan: Plan, baseline: Baseline | None, *, stops_early: bool) -> str | None:
    """What needs the judge's own verdict of every case, whatever the screen would make of them."""
    if obstacle := why_all_are_judged(step.version_name, plan.stack.metrics, gates_on(step, plan)):
        return obstacle
    if stops_early:
        return "--stop-early needs the judge's own verdicts, in a random order"
    drops = [gate for gate in plan.stack.spec.gates if gate.max_drop is not None]
    own = [gate for gate in drops if gate in gates_on(step, plan)]
    if own and baseline and baseline.is_absent:
        return "this run makes the baseline of a `max_drop` gate"
    tested = [
        other
        for other in plan.steps
        if other.layer and any(gate.significant and gate.covers(other.version_name, other.target) for gate in drops)
    ]
    if len(tested) > 1 and any(gate.significant for gate in own):
        return "its test of significance bears on those of other gates"
    return None


@dataclass(frozen=True)
class GateDoubts:
    """The gates on one screened metric and target."""

    gates: Sequence[Gate]
    baseline: Sequence[Side] = ()
    max_error_rate: float = 0

    def of(self, screened: Side, lost_share: float = 0) -> str | None:
        """`lost_share` is of the cases that the judge was asked for, those that it could not score."""
        tolerated = [gate.max_skipped for gate in self.gates] + ([self.max_error_rate] if self.max_error_rate else [])
        is_near_losses = screened.unscored.lost.total() > min(tolerated, default=1) * len(screened.measured.raw) / 2
        if tolerated and lost_share and (is_near_losses or lost_share > min(tolerated) / 2):
            return "the judge could not score some cases, and the screen would hide how many"
        value, reach = screened.measured.mean(), screened.measured.screen_error.reach
        for gate in self.gates:
            for rule, limit in (("min", gate.min), ("max", gate.max)):
                if limit is not None and is_within_screen_error(value, limit, reach):
                    return f"the limit `{rule}: {limit:g}` lay within its error"
            if self.doubts_drop(gate, screened):
                return f"the limit `max_drop: {gate.max_drop:g}` lay within its error"
        return None

    def doubts_drop(self, gate: Gate, later: Side) -> bool:
        """Whether the error of either run's screen could turn a `max_drop` gate."""
        if gate.max_drop is None or (earlier := self.earlier(later)) is None:
            return False
        compared = pairing.compare([(earlier, later)])[0]
        if compared.difference is None:
            return False
        drop, reach = -compared.sign * compared.difference, compared.screen_reach
        if gate.significant and reach and drop > gate.max_drop + TOLERANCE:
            return True  # a screen's error would pass for noise
        is_small_part = later.measured.screened is not None and 2 * compared.pairs < later.measured.cases
        return is_small_part or is_within_screen_error(drop, gate.max_drop, reach)

    def earlier(self, later: Side) -> Side | None:
        return next((earlier for earlier, _ in pairing.matched(self.baseline, [later])), None)
