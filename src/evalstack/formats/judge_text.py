"""A judge's calibration in words, for the terminal and the pages alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evalstack.core.cases import RECORDED
from evalstack.core.wording import count, interval, number, signed
from evalstack.labels.records import Calibration, CalibrationInForce
from evalstack.stats.significance import ALPHA

if TYPE_CHECKING:
    from evalstack.reports.queue_results import QueueResult


def calibration(in_force: CalibrationInForce | Mapping[str, Any] | str | None) -> str:
    """The calibration in force in a few words, or that there is none. An audit holds it as a dictionary."""
    if in_force is None or isinstance(in_force, str):
        return in_force or ""
    found = CalibrationInForce.model_validate(in_force)
    threshold = "" if found.pass_at is None else f" at {found.pass_at:g}"
    day = f"{found.calibrated_at.astimezone():%Y-%m-%d}"
    tuned = f", tuned from {found.tuned.origin}" if found.tuned else ""
    return f"kappa {number(found.kappa, 2)}{threshold} on {count(found.n, 'label')}, {day}{tuned}"


def calibration_figures(judge: Calibration) -> list[tuple[str, str, str]]:
    """Each figure of a calibration as its name, its value and its interval."""
    is_weighted = judge.kappa != judge.kappa_unweighted
    figures = [
        ("accuracy", judge.accuracy, judge.accuracy_ci),
        ("kappa, weighted" if is_weighted else "kappa", judge.kappa, judge.kappa_ci),
        ("kappa, unweighted", judge.kappa_unweighted if is_weighted else None, None),
        ("rank correlation", judge.spearman, judge.spearman_ci),
        ("sensitivity", judge.sensitivity, None),
        ("specificity", judge.specificity, None),
        ("same in both orders", judge.consistency, None),
    ]
    return [(name, number(value), interval(bounds)) for name, value, bounds in figures if value is not None]


def calibration_lines(judge: Calibration) -> list[str]:
    """Sentences on a calibration's probes, raters and drift, and last on whether it is in force."""
    lines = list(_probes(judge.probes)) if judge.probes else []
    lines += rater_lines(judge)
    if judge.labels_needed:
        lines.append(f"About {count(judge.labels_needed, 'more label')} would pin kappa to within 0.1 either way.")
    if judge.model_labels:
        lines.append(f"{count(judge.model_labels, 'label')} by a model were left out.")
    if judge.in_examples:
        lines.append(left_out_as_examples(judge.metric, judge.in_examples))
    if tuned := judge.tuned:
        learnt = f" The {count(len(tuned.learnt_cases), 'labelled case')} that it learnt from were left out."
        lines.append(f"It was tuned from {tuned.origin} ({tuned.change}).{learnt if tuned.learnt_cases else ''}")
        if judge.kappa_after_choice is not None:
            chosen = f"It was picked from {tuned.chosen_among} candidates on {tuned.chosen_on:,} of these labels"
            lines.append(f"{chosen}, so a `min_kappa` gate takes its kappa as {number(judge.kappa_after_choice)}.")
    if judge.drift:
        lines.append(f"Drift: {judge.drift}.")
    if judge.n:
        lines.append(_whether_in_force(judge))
    return lines


def rater_lines(judge: Calibration) -> list[str]:
    """Sentences on how well people agree with each other. There are none where no output has two raters."""
    if not (raters := judge.raters):
        return []
    between, against = (
        ", ".join(f"{who} {number(kappa, 2)}" for who, kappa in kappas.items())
        for kappas in (raters.between, raters.judge_against)
    )
    return [
        f"On the {count(raters.n, 'output')} with several raters, their alpha is {number(raters.alpha, 2)}.",
        f"Kappa between raters: {between}. Of the judge against each: {against}.",
    ]


def queue_title(queue: "QueueResult") -> str:
    """Which judge and target some figures are of, and how much of their queue is labelled."""
    target = "" if queue.result.target == RECORDED else f" on {queue.result.target}"
    return f"{queue.result.version}{target}: {queue.agreement.n:,} of {queue.size:,} labelled"


def queue_rate(queue: "QueueResult") -> str:
    """A sentence with the judge's rate and the corrected one, or the reason that there is none."""
    own = f"The judge's rate is {number(queue.result.value)}"
    if corrected := queue.result.corrected:
        bounds = f" ({interval(corrected.ci)})" if corrected.ci else ""
        basis = count(corrected.labels, "random label") if corrected.method == "PPI++" else "its calibration"
        return f"{own}. Corrected by {basis}, it is {number(corrected.value)}{bounds}."
    return f"{own}. It is not corrected: {queue.why_uncorrected}."


def left_out_as_examples(metric: str, cases: Sequence[str]) -> str:
    """A sentence that names the labelled cases whose outputs a judge is shown."""
    return (
        f"Calibrations leave out the labelled outputs that stand in the `examples` of `{metric}`: {', '.join(cases)}."
    )


def _whether_in_force(judge: Calibration) -> str:
    if judge.in_force:
        return "This calibration is now in force."
    if judge.labels_in_force is None:
        return "With these errors it is not put in force."
    return f"It is too small to displace the one on {count(judge.labels_in_force, 'label')}, which stays in force."


def _probes(probes: dict[str, Any]) -> Iterator[str]:
    steady, padding = probes["self_consistency"], probes["verbosity"]
    agreed = f"three trials agreed on {steady['unanimous']:.0%} of {probes['n']:,} outputs"
    yield f"Self-consistency: {agreed} (alpha {number(steady['alpha'], 2)})."
    moved = f"saying it twice moved the score by {signed(padding['difference'])} (p = {padding['p_value']:.2g})"
    effect = "it rewards padding" if padding["difference"] > 0 else "it punishes padding"
    yield f"Verbosity: {moved}: {'no clear effect' if padding['p_value'] > ALPHA else effect}."
    if position := probes.get("position"):
        first, second = position["first_won_twice"], position["second_won_twice"]
        wins = f"the first answer won both orders {first} times, the second {second}"
        yield f"Position: {wins} (p = {position['p_value']:.2g})."
