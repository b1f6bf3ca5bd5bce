"""Gates, which never pass on nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from evalstack.reports.measures import TOLERANCE
from evalstack.reports.report import Compared, GateOutcome, Report, Result
from evalstack.reports.wording import NEVER_CALIBRATED, count
from evalstack.specs.sections import RULES, Gate

Verdict: TypeAlias = tuple[bool, str]
EarlyVerdicts: TypeAlias = Mapping[tuple[str, str, str, float], tuple[bool, int]]  # metric, target, rule, limit


def outcomes(gates: Sequence[Gate], report: Report, early: EarlyVerdicts, pins_baseline: bool) -> list[GateOutcome]:
    gated = [(gate, result) for gate in gates for result in report.results if gate.covers(result.metric, result.target)]
    judging = _Judging(report, early, pins_baseline, _drop_p_values(gated, report))
    return [
        GateOutcome(metric=result.metric, target=result.target, rule=f"{rule} {limit:g}", passed=passed, reason=reason)
        for gate, result in gated
        for rule in RULES
        if (limit := getattr(gate, rule)) is not None
        for passed, reason in [judging.verdict(rule, limit, gate, result)]
    ]


@dataclass(frozen=True)
class _Judging:
    report: Report
    early: EarlyVerdicts
    pins_baseline: bool
    drop_p_values: Mapping[tuple[str, str], float]

    def verdict(self, rule: str, limit: float, gate: Gate, result: Result) -> Verdict:
        if obstacle := _obstacle(gate, result):
            return False, obstacle
        if rule == "max_drop":
            return self._drop(limit, gate, result)
        if rule in ("min", "max"):
            return self._bound(rule, limit, result)
        return _each_case(limit, result) if rule == "min_trials" else _calibrated(limit, result)

    def _bound(self, rule: str, limit: float, result: Result) -> Verdict:
        sign, beyond = (1, "is below") if rule == "min" else (-1, "is above")
        if result.partial:
            passed, seen = self.early[result.metric, result.target, rule, limit]
            subject = f"After {count(seen, 'case')}, the mean of all"
        else:
            value = result.value or 0
            passed, subject = sign * (value - limit) >= -TOLERANCE, f"{value:.4g}"
        return passed, f"{subject} {'meets' if passed else beyond} {limit:g}."

    def _drop(self, limit: float, gate: Gate, result: Result) -> Verdict:
        if self.pins_baseline:
            return True, "The first complete run becomes the baseline."
        compared = _against_baseline(self.report, result)
        if compared is None or compared.difference is None:
            return False, compared.summary if compared else "The baseline has no such metric."
        replaced = max(0, compared.replaced - result.skipped_by.get("when", 0))  # `when` picks other cases in each run
        if replaced > gate.max_skipped * (compared.pairs + replaced) + TOLERANCE:
            return False, (
                f"{count(replaced, 'case')} of the baseline and as many here have no pair, over `max_skipped` "
                f"({gate.max_skipped:.0%}). Give the cases ids, or make a new baseline."
            )
        moved = f"It moved by {compared.difference:+.4f} on {count(compared.pairs, 'pair')}"
        if -compared.difference <= limit + TOLERANCE:
            return True, f"{moved}."
        p_value = self.drop_p_values[result.metric, result.target] if gate.significant else compared.p_worse or 0
        noise = "Noise could explain that" if p_value > 0.05 else "Noise is unlikely to explain that"
        return gate.significant and p_value > 0.05, f"{moved}, a drop of over {limit:g}. {noise} (p = {p_value:.2g})."


def _against_baseline(report: Report, result: Result) -> Compared | None:
    return next((c for c in report.against_baseline if (c.metric, c.target) == (result.metric, result.target)), None)


def _drop_p_values(gated: Sequence[tuple[Gate, Result]], report: Report) -> dict[tuple[str, str], float]:
    """One-sided, and corrected across the gates that ask for significance."""
    compared = (_against_baseline(report, result) for gate, result in gated if gate.significant)
    raw = {(each.metric, each.target): each.p_worse for each in compared if each and each.p_worse is not None}
    if not raw:
        return {}
    from evalstack.stats.paired import holm

    return dict(zip(raw, holm(list(raw.values())), strict=True))


def _each_case(limit: float, result: Result) -> Verdict:
    short = sum(cases for share, cases in result.trial_shares.items() if share < limit - 0.005)  # 2 of 3 meets 0.67
    return not short, f"{count(short, 'case')} passed under {limit:.0%} of the trials."


def _calibrated(limit: float, result: Result) -> Verdict:
    if isinstance(result.calibration, str | None):
        return False, f"{result.version} was {NEVER_CALIBRATED}. Run `evalstack calibrate`."
    if result.calibration.pass_at not in (None, result.pass_at):
        return (
            False,
            f"It was calibrated at `pass_at: {result.calibration.pass_at:g}`. Run `evalstack calibrate` again.",
        )
    if (kappa := result.calibration.kappa) is None:
        return False, "Its calibration has no kappa."
    passed = kappa >= limit - TOLERANCE
    subject = f"Kappa {kappa:.3f} on {count(result.calibration.n, 'label')}"
    return passed, f"{subject} {'meets' if passed else 'is below'} {limit:g}."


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
