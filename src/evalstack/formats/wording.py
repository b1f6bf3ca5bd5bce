"""Figures as people read them, in the terminal and on the page alike."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

LAYER_ORDER = ("objective", "judge", "rag", "agent", "composite")
NEVER_CALIBRATED = "never calibrated"
_CLASSES_SHOWN = 20
SLICES_SHOWN = 12
STATUS_COLOURS = {"passed": "green", "failed": "red", "crashed": "red", "incomplete": "yellow"}
STATUS_COLOURS |= {"running": "cyan", "no_data": "white"}


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.3f}"


def interval(bounds: tuple[float, float] | None, digits: int = 3) -> str:
    return f"{bounds[0]:.{digits}f} to {bounds[1]:.{digits}f}" if bounds else ""


def on_scale(value: float | None, scale: tuple[float, float] | None) -> str:
    if value is None or scale is None or tuple(scale) == (0, 1):
        return ""
    return f"{scale[0] + value * (scale[1] - scale[0]):.3g} of {scale[1]:g}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}" if amount >= 1e-4 else "under $0.0001"


def count(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if round(n) == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(seconds / size, unit)
    return f"{seconds:.{int(seconds < 10)}f} s"


def age(moment: datetime, at: datetime | None = None) -> str:
    return duration(max(0, ((at or datetime.now(UTC)) - moment).total_seconds()))


def moment(value: datetime) -> str:
    return value.astimezone().strftime("%Y-%m-%d %H:%M")


def qualifiers(result: Any) -> list[str]:
    """What keeps a figure from being the plain mean of all cases."""
    notes = [
        result.pass_at is not None and f"pass rate at {result.pass_at:g}",
        result.partial and "partial",
        result.when and f"when {result.when}",
        result.sample and f"{result.sample * 100:.3g}% sample{', filled up for its gate' * result.sample_filled}",
    ]
    return [note for note in notes if note]


def count_parts(result: Any) -> list[tuple[str, str]]:
    """Each kind of case that a result has, with its number in words."""
    kinds = {"skipped": result.skipped, "errors" if result.errors > 1 else "error": result.errors}
    kinds |= {"not reached": result.missing, "reused": result.reused}
    return [("scored", f"{result.scored:,} scored"), *((kind, f"{n:,} {kind}") for kind, n in kinds.items() if n)]


def counts(result: Any) -> str:
    return ", ".join(words for _, words in count_parts(result))


def lost(coverage: Any) -> str:
    return f"{coverage.lost:,.1f}".removesuffix(".0") + f" of {count(coverage.meant, 'case')}"


def losses(result: Any) -> str:
    """Why cases that were meant to be scored were not."""
    causes = {
        "left out by the system's own output": result.skipped_by.get("output"),
        "with nothing to score": result.skipped_by.get("data"),
        "with an error": result.errors,
    }
    return ", ".join(f"{n:,} {cause}" for cause, n in causes.items() if n)


def pairs(compared: Any) -> str:
    return count(compared.pairs, "pair") + (f", {compared.unpaired:,} unpaired" if compared.unpaired else "")


def spending(usage: Any) -> str:
    if not usage.calls:
        return "no calls to remote models"
    cost = dollars(usage.cost_usd)
    if usage.unpriced_calls:
        cost = f"{cost} and {count(usage.unpriced_calls, 'call')} of unknown cost" if usage.cost_usd else "cost unknown"
    return f"{count(usage.calls, 'call')}, {count(usage.input_tokens + usage.output_tokens, 'token')}, {cost}"


def details(result: Any, report: Any) -> list[str]:
    """A result's further figures, in lines."""
    given = dict(result.details)
    flagged = given.pop("flagged", 0)
    scalars = [
        f"{name} {value:,}" if isinstance(value, int) else f"{name} {number(value)}"
        for name, value in given.items()
        if isinstance(value, int | float)
    ]
    beside = {other.metric: other.value for other in report.results if other.target == result.target}
    lines = [
        " + ".join(f"{share:.0%} {part} ({number(beside.get(part))})" for part, share in result.parts.items()),
        ", ".join(scalars),
        result.corrected and _corrected(result.corrected),
        result.not_corrected and f"not corrected for the judge's errors: {result.not_corrected}",
        given.get("signature"),
        flagged and f"{count(flagged, 'case')} scored high although a number or a negation differs from the reference",
        _weakest("weakest classes", {name: row["f1"] for name, row in given.get("classes", {}).items()}),
        _weakest("weakest types", {name: row["f1"] for name, row in given.get("types", {}).items()}),
        _weakest("worst fields", given.get("fields", {})),
        _confusions(given.get("confusion", {})),
    ]
    return [line for line in lines if line]


def _weakest(title: str, values: dict[str, float]) -> str:
    weakest = sorted((value, name) for name, value in values.items() if value < 1)[:5]
    return f"{title}: " + ", ".join(f"{name} {value:.2f}" for value, name in weakest) if weakest else ""


def _confusions(matrix: dict[str, dict[str, int]]) -> str:
    cells = sorted((-n, true, given) for true, row in matrix.items() for given, n in row.items() if given != true)[:3]
    return "most confused: " + ", ".join(f"{true} as {given} ({-n:,})" for n, true, given in cells) if cells else ""


TARGET_HEADERS = (
    "Target",
    ">Outputs",
    ">Errors",
    ">Reused",
    ">Median ms",
    ">95% within ms",
    ">Mean tokens",
    ">Mean cost",
)


def target_cells(summary: Any) -> list[str]:
    amounts = summary.median_latency_ms, summary.p95_latency_ms, summary.mean_tokens
    return [
        summary.version,
        *(f"{n:,}" if n else "" for n in (summary.outputs, summary.errors, summary.reused)),
        *("" if amount is None else f"{amount:,.0f}" for amount in amounts),
        "" if summary.mean_cost_usd is None else dollars(summary.mean_cost_usd),
    ]


def shown_slices(result: Any, column: str) -> list[Any]:
    parts = [part for part in result.slices if part.column == column]
    return (
        parts if len(parts) <= SLICES_SHOWN else sorted(parts, key=lambda p: (p.value is None, p.value))[:SLICES_SHOWN]
    )


def verdict(report: Any) -> str:
    gates, failed = len(report.gates), sum(not gate.passed for gate in report.gates)
    errors = count(sum(result.errors for result in report.results), "error")
    retry = "." if report.window else "; the next run tries those cases again."  # a window's notes say which
    return {
        "passed": f"Passed {count(gates, 'gate')}." if gates else "Done. The spec has no gates.",
        "failed": f"Failed {failed} of {count(gates, 'gate')}.",
        "incomplete": f"Incomplete. {report.stopped or f'{errors} left{retry}'}",
        "no_data": "No data in this window.",
        "crashed": "Crashed: its process was killed. What it computed is kept.",
        "running": "Still running.",
    }[report.status]


def _corrected(corrected: Any) -> str:
    basis = (
        f"{corrected.labels:,} random labels"
        if corrected.method == "PPI++"
        else "its calibration, if it errs here as it did there"
    )
    bounds = f" ({interval(corrected.ci)})" if corrected.ci else ""
    return f"corrected for the judge's errors {number(corrected.value)}{bounds}, by {corrected.method} from {basis}"


def calibration(standing: Any) -> str:
    if not standing or isinstance(standing, str):
        return standing or ""
    given = dict(standing)
    threshold = "" if given["pass_at"] is None else f" at {given['pass_at']:g}"
    day = f"{given['calibrated_at'].astimezone():%Y-%m-%d}"
    return f"kappa {number(given['kappa'], 2)}{threshold} on {count(given['n'], 'label')}, {day}"


def comparison(result: Any) -> str:
    if result.verdict != "unclear":
        return f"B is {result.verdict} by {abs(result.difference):.3f}, which noise is unlikely to explain."
    if not result.moved:
        return "No case moved."
    if result.smallest_p > 0.05:
        return "There are too few cases or clusters to tell this from noise."
    smallest = (
        f" These {count(result.pairs, 'pair')} can show a change of about {result.detectable:.3f}."
        if result.detectable
        else ""
    )
    needed = max(result.pairs_needed or 0, 2 * result.pairs)
    settle = f" About {needed:,} would settle one of this size." if result.pairs_needed else ""
    return f"Noise could explain this, which does not make them equal.{smallest}{settle}"


def split(parts: Any) -> str:
    if not parts:
        return ""
    return (
        f"Of the whole move of {signed(parts.total)}, {signed(parts.system)} is the system's and "
        f"{signed(parts.judge)} the judge's."
    )


def calibration_figures(judge: Any) -> list[tuple[str, str, str]]:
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


def calibration_lines(judge: Any) -> list[str]:
    lines = list(_probes(judge.probes)) if judge.probes else []
    if raters := judge.raters:
        between, against = (
            ", ".join(f"{who} {number(k, 2)}" for who, k in kappas.items())
            for kappas in (raters.between, raters.judge_against)
        )
        lines.append(f"On the {raters.n:,} outputs with several raters, their alpha is {number(raters.alpha, 2)}.")
        lines.append(f"Kappa between raters: {between}. Of the judge against each: {against}.")
    if judge.labels_needed:
        lines.append(f"About {count(judge.labels_needed, 'more label')} would pin kappa to within 0.1 either way.")
    if judge.model_labels:
        lines.append(f"{count(judge.model_labels, 'label')} by a model were left out.")
    if judge.drift:
        lines.append(f"Drift: {judge.drift}.")
    if judge.n:
        lines.append(_whether_in_force(judge))
    return lines


def _whether_in_force(judge: Any) -> str:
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
    yield f"Verbosity: {moved}: {'no clear effect' if padding['p_value'] > 0.05 else effect}."
    if position := probes.get("position"):
        first, second = position["first_won_twice"], position["second_won_twice"]
        wins = f"the first answer won both orders {first} times, the second {second}"
        yield f"Position: {wins} (p = {position['p_value']:.2g})."


def call_facts(call: dict[str, Any]) -> str:
    tokens = call["input_tokens"] and f"{call['input_tokens']} + {call['output_tokens']} tokens"
    cost = "cost unknown" if call["cost_usd"] is None else dollars(call["cost_usd"])
    latency = call["latency_ms"] and f"{call['latency_ms']:,.0f} ms"
    return ", ".join(filter(None, [call["model_served"], tokens, cost, latency]))


def confusion_table(matrix: dict[str, dict[str, int]]) -> tuple[list[str], list[tuple[str, list[int]]]]:
    """Columns and rows, of the classes with the most mistakes."""
    shown = sorted(
        sorted(matrix, key=lambda true: matrix[true].get(true, 0) - sum(matrix[true].values()))[:_CLASSES_SHOWN]
    )
    columns = shown + sorted({given for true in shown for given in matrix[true]} - set(shown))
    return columns, [(true, [matrix[true].get(given, 0) for given in columns]) for true in shown]
