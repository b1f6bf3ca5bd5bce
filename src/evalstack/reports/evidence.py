"""A gate passes only on evidence. `shortfall` decides, for every rule, whether there is enough."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from evalstack.core.results.scores import TOLERANCE
from evalstack.core.wording import count
from evalstack.labels.records import NEVER_CALIBRATED, CalibrationInForce
from evalstack.reports.report import Compared, Coverage, Result
from evalstack.specs.sections import FEWEST_CASES, Gate

_SMALLEST_PART = 0.1  # of a run's cases, that its baseline must cover
UNREPORTED_CALLS = (
    "The target gave neither `tool_calls` nor `messages` for any case, so its calls are unknown. "
    "Have it give `tool_calls`, as `[]` where it calls nothing. For a service, check that path under `fields`."
)


class EarlyVerdict(NamedTuple):
    """How `--stop-early` decided a rule before all cases were scored."""

    passed: bool
    seen: int  # cases


EarlyVerdicts: TypeAlias = Mapping[tuple[str, str, str, float], EarlyVerdict]  # by metric, target, rule and limit


@dataclass(frozen=True)
class Evidence:
    """All that a run knows of one metric on one target."""

    result: Result
    compared: Compared | None
    early: EarlyVerdicts
    makes_baseline: bool  # it is the first run, and has nothing to be compared with

    def decided_early(self, rule: str, limit: float) -> EarlyVerdict | None:
        key = self.result.metric, self.result.target, rule, limit
        return self.early.get(key) if self.result.partial else None


def shortfall(gate: Gate, rule: str, evidence: Evidence) -> str | None:
    """Why the evidence is too little for a rule to pass, whatever its limit. None where it is enough."""
    if too_few := _too_few_scores(gate, evidence):
        return too_few
    if evidence.result.calls_unreported:
        return UNREPORTED_CALLS
    if left_to_a_screen := _left_to_a_screen(gate, rule, evidence):
        return left_to_a_screen
    if rule == "max_drop" and not evidence.makes_baseline:
        return _too_few_pairs(gate, evidence)
    if rule == "min_kappa":
        return _too_few_labels(gate, evidence.result)
    return None


def is_short_through_outage(gate: Gate, result: Result, target_errors: int) -> bool:
    """Whether only the metric's own errors leave it too few scores. A target's errors are the system's failure."""
    if result.coverage is None or (result.scored and not _is_too_little(result.coverage, gate)):
        return False
    outage = result.errors - target_errors
    others = target_errors + result.skipped_by.get("output", 0) + result.skipped_by.get("data", 0)
    return outage > 0 and not _is_too_little(Coverage(meant=result.scored + outage + others, lost=others), gate)


def is_within_screen_error(figure: float, limit: float, reach: float) -> bool:
    """Whether the judge's own figure could lie on the other side of a limit."""
    return reach > 0 and abs(figure - limit) <= reach + TOLERANCE


def _left_to_a_screen(gate: Gate, rule: str, evidence: Evidence) -> str | None:
    """A run judges the rest before it comes to this, wherever it has the outputs."""
    result, compared = evidence.result, evidence.compared
    if rule == "max_drop" and compared and compared.difference is not None and gate.max_drop is not None:
        drop, reach = -compared.sign * compared.difference, compared.screen_reach
        is_taken_for_noise = gate.significant and reach > 0 and drop > gate.max_drop + TOLERANCE
        if is_within_screen_error(drop, gate.max_drop, reach) or is_taken_for_noise:
            moved = f"It moved by {compared.difference:+.4f}, give or take {reach:.4f} for the baseline's screen"
            return f"{moved}. Make a baseline with `--baseline none`, which judges every case."
    if not (result.screen and result.is_screened) or rule in ("max_drop", "min_kappa"):
        return None
    if rule not in ("min", "max") or is_within_screen_error(
        result.value or 0, getattr(gate, rule), result.screen.reach
    ):
        return "Its screen would decide this. Run it without `screen`."
    return None


def _too_few_scores(gate: Gate, evidence: Evidence) -> str | None:
    result = evidence.result
    if result.missing:
        return f"The run did not reach {result.missing:,} of its cases."
    if result.coverage is None or (result.value is None and not result.all_passed):
        return f"Nothing was scored.{_direction_hint(result)}"
    if early := evidence.decided_early("max_skipped", gate.max_skipped):
        after = f"After {count(early.seen, 'case')}"
        return None if early.passed else f"{after}, the share of all that have no score is {_over(gate)}."
    if _is_too_little(result.coverage, gate):
        return f"{_lost(result.coverage)} have no score, {_over(gate)}: {_losses(result)}.{_direction_hint(result)}"
    return None


def _too_few_pairs(gate: Gate, evidence: Evidence) -> str | None:
    if (compared := evidence.compared) is None:
        return "The baseline has no such metric."
    if (coverage := compared.coverage) is None:
        return compared.summary
    if _is_too_little(coverage, gate):
        return (
            f"{_lost(coverage)} of the baseline have no pair, {_over(gate)}. A pair is a case with the same id "
            "and a score in both. If the cases were changed on purpose, make a new baseline."
        )
    covered = coverage.meant - coverage.lost
    if too_small := _too_small_a_part(gate, evidence.result, compared, covered):
        return f"{too_small} Make a new baseline."
    if compared.difference is None and (compared.pairs or not covered):
        return compared.summary
    return None


def _too_small_a_part(gate: Gate, result: Result, compared: Compared, covered: float) -> str | None:
    """Cases that are new, or now left out by choice, are no loss. But a small part cannot speak for the rest."""
    meant = result.coverage.meant if result.coverage else 0
    if covered < meant * min(0.5, 1 - gate.max_skipped):
        part = f"The baseline covers only {covered:.0f} of these {meant:,} cases"
        if covered < max(FEWEST_CASES, meant * _SMALLEST_PART):
            return f"{part}."
        drop = 0 if compared.a is None or result.value is None else compared.sign * (compared.a - result.value)
        if drop > (gate.max_drop or 0) + TOLERANCE:
            return f"{part}, and their figure is {drop:.4f} {'above' if compared.lower_is_better else 'below'} its own."
    if result.when and covered < min(FEWEST_CASES, compared.unpaired) * (1 - gate.max_skipped):
        return f"`when` leaves only {covered:.0f} of the baseline's cases to compare."
    return None


def _too_few_labels(gate: Gate, result: Result) -> str | None:
    if not isinstance(found := result.calibration, CalibrationInForce):
        return f"{result.version} was {NEVER_CALIBRATED}. Run `evalstack calibrate`."
    again = "Run `evalstack calibrate` again."
    if found.pass_at not in (None, result.pass_at):
        return f"It was calibrated at `pass_at: {found.pass_at:g}`. {again}"
    if result.pass_at is not None and found.pass_at is None and len(found.levels) > 2:
        return f"It was calibrated on {len(found.levels)} levels, which says little of its passes and fails. {again}"
    if found.is_of_other_text:
        return f"It was calibrated with another `extract`, or on another field. {again}"
    lost = found.errors + found.skipped
    if _is_too_little(labelled := Coverage(meant=found.n + lost, lost=lost), gate):
        fix = again if found.errors >= found.skipped else f"It found nothing to score in {found.skipped:,}."
        return f"In its calibration, {_lost(labelled)} have no verdict, {_over(gate)}. {fix}"
    if found.n < gate.min_labels:
        has = count(found.n, "label")
        return f"Its calibration has {has}, under `min_labels` ({gate.min_labels:,}). Label more outputs. {again}"
    for model, scores in result.models_served.items():
        # Behind a router, each model needs its share of the labels.
        labels = found.n * found.models_served.get(model, 0) / max(1, sum(found.models_served.values()))
        if labels < gate.min_labels * scores / sum(result.models_served.values()) - TOLERANCE:
            calibrated = ", ".join(f"{name} ({n:,})" for name, n in found.models_served.items()) or "an unnamed model"
            fix = "Run with --fresh, or calibrate again." if result.reused else again
            return f"{model} gave {count(scores, 'score')} here, but the calibration is of {calibrated}. {fix}"
    return None


def _is_too_little(coverage: Coverage, gate: Gate) -> bool:
    return coverage.lost > gate.max_skipped * coverage.meant + TOLERANCE


def _over(gate: Gate) -> str:
    return f"over `max_skipped` ({gate.max_skipped * 100:g}%)"


def _lost(coverage: Coverage) -> str:
    return f"{coverage.lost:,.1f}".removesuffix(".0") + f" of {count(coverage.meant, 'case')}"


def _direction_hint(result: Result) -> str:
    if not (result.undirected and result.skipped_by.get("output")):
        return ""
    names = " and ".join(f"`{name}`" for name in result.undirected)
    return f" If those that `when` left out did well, say which way is better with `lower_is_better` on {names}."


def _losses(result: Result) -> str:
    """Why cases that were meant to be scored were not."""
    causes = {
        "left out by the system's own output": result.skipped_by.get("output"),
        "with nothing to score": result.skipped_by.get("data"),
        "with an error": result.errors,
    }
    return ", ".join(f"{n:,} {cause}" for cause, n in causes.items() if n)
