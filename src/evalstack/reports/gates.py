"""Whether a run meets each rule of its gates, once `evidence` has found enough to judge by."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from evalstack.core.errors import Halt
from evalstack.core.results.scores import TOLERANCE
from evalstack.core.wording import count
from evalstack.labels.records import CalibrationInForce
from evalstack.reports.evidence import EarlyVerdicts, Evidence, shortfall
from evalstack.reports.report import Compared, GateOutcome, Report, Result
from evalstack.specs.sections import RULES, Gate
from evalstack.stats.significance import ALPHA

Verdict: TypeAlias = tuple[bool, str]


class _Test(NamedTuple):
    """Of a drop: one-sided, and corrected across the gates that ask for significance."""

    p_value: float
    smallest_p: float


def outcomes(gates: Sequence[Gate], report: Report, early: EarlyVerdicts, makes_baseline: bool) -> list[GateOutcome]:
    """Decide each rule of each gate, on each target that the gate covers."""
    compared = {(each.metric, each.target): each for each in report.against_baseline}
    asking = (gate for gate in gates if gate.significant and gate.max_drop is not None)
    tests = _tests({key: each for gate in asking for key, each in compared.items() if gate.covers(*key)})
    found = []
    for gate in gates:
        results = [result for result in report.results if gate.covers(result.metric, result.target)]
        if not results:
            no_result = False, "It has no result on this target."
            found += [_outcome(gate, gate.target or "", rule, limit, no_result) for rule, limit in _rules(gate)]
        for result in results:
            key = result.metric, result.target
            evidence = Evidence(result, compared.get(key), early, makes_baseline)
            for rule, limit in _rules(gate):
                verdict = _verdict(gate, rule, limit, evidence, tests.get(key) if gate.significant else None)
                found.append(_outcome(gate, result.target, rule, limit, verdict))
    return found


def by_gate(gates: Sequence[Gate], report: Report) -> list[list[GateOutcome]]:
    """A report's outcomes under the gates of its spec, each of which has one for every rule and target."""
    grouped, left = [], report.gates
    for gate in gates:
        targets = sum(gate.covers(result.metric, result.target) for result in report.results)
        size = len(list(_rules(gate))) * max(targets, 1)
        grouped.append(left[:size])
        left = left[size:]
    if left or not all(grouped):
        raise Halt(f"The gates of `{report.spec}` were changed while it ran.")
    return grouped


def _rules(gate: Gate) -> Iterator[tuple[str, float]]:
    return ((rule, limit) for rule in RULES if (limit := getattr(gate, rule)) is not None)


def _outcome(gate: Gate, target: str, rule: str, limit: float, verdict: Verdict) -> GateOutcome:
    passed, reason = verdict
    return GateOutcome(metric=gate.metric, target=target, rule=f"{rule} {limit:g}", passed=passed, reason=reason)


def _verdict(gate: Gate, rule: str, limit: float, evidence: Evidence, test: _Test | None) -> Verdict:
    if too_little := shortfall(gate, rule, evidence):
        return False, too_little
    if rule == "min_kappa":
        return _calibrated(limit, evidence.result)
    if evidence.result.all_passed:
        return True, "The cases passed the metric that `when` reads, so none was left to score."
    if rule == "max_drop":
        return _drop(limit, evidence.compared, test)
    return _each_case(limit, evidence.result) if rule == "min_trials" else _bound(rule, limit, evidence)


def _bound(rule: str, limit: float, evidence: Evidence) -> Verdict:
    sign, beyond = (1, "is below") if rule == "min" else (-1, "is above")
    if early := evidence.decided_early(rule, limit):
        passed, subject = early.passed, f"After {count(early.seen, 'case')}, the mean of all"
    else:
        value = evidence.result.value or 0
        passed = sign * (value - limit) >= -TOLERANCE
        subject = f"{value:.4g}" if passed else _told_apart(value, limit)
    return passed, f"{subject} {'meets' if passed else beyond} {limit:g}."


def _told_apart(value: float, limit: float) -> str:
    """A value to four digits or, where that would round it to the limit or past it, to as many as it takes."""
    digits = 4
    while (float(f"{value:.{digits}g}") - limit) * (value - limit) <= 0:
        digits += 1
    return f"{value:.{digits}g}"


def _drop(limit: float, compared: Compared | None, test: _Test | None) -> Verdict:
    """`test` is given where the gate asks for significance."""
    if compared is None:
        return True, "The first complete run becomes the baseline."
    if compared.difference is None:
        return True, "No case of the baseline can have fallen."
    moved = f"It moved by {compared.difference:+.4f} on {count(compared.pairs, 'pair')}"
    if -compared.sign * compared.difference <= limit + TOLERANCE:
        return True, f"{moved}."
    fell = f"{moved}, a {'rise' if compared.lower_is_better else 'drop'} of over {limit:g}."
    p_value, smallest_p = test or (compared.p_worse or 0, compared.smallest_p)
    if smallest_p > ALPHA:
        return False, f"{fell} There are too few cases or clusters to test whether that is noise."
    noise = "Noise could explain that" if p_value > ALPHA else "Noise is unlikely to explain that"
    return test is not None and p_value > ALPHA, f"{fell} {noise} (p = {p_value:.2g})."


def _tests(compared: Mapping[tuple[str, str], Compared]) -> dict[tuple[str, str], _Test]:
    raw = {key: each.p_worse for key, each in compared.items() if each.p_worse is not None}
    if not raw:
        return {}
    from evalstack.stats.paired import holm

    adjusted = zip(raw, holm(list(raw.values())), strict=True)
    return {key: _Test(p_value, compared[key].smallest_p * len(raw)) for key, p_value in adjusted}


def _each_case(limit: float, result: Result) -> Verdict:
    rounding = min(0.005, (1 - limit) / 2)  # 2 of 3 meets 0.67, but 249 of 250 does not meet 1
    short = sum(cases for share, cases in result.trial_shares.items() if share < limit - rounding)
    return not short, f"{count(short, 'case')} passed under {limit * 100:g}% of the trials."


def _calibrated(limit: float, result: Result) -> Verdict:
    if not isinstance(found := result.calibration, CalibrationInForce) or found.kappa is None:
        return False, "Its calibration has no kappa."
    kappa, subject = found.kappa, f"Kappa {found.kappa:.3f} on {count(found.n, 'label')}"
    if found.kappa_after_choice is not None:
        kappa = found.kappa_after_choice
        subject += f", taken as {kappa:.3f} because `tune` picked this judge on them,"
    passed = kappa >= limit - TOLERANCE
    return passed, f"{subject} {'meets' if passed else 'is below'} {limit:g}."
