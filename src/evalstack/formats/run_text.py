"""A run's results in words, for the terminal and the pages alike."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from evalstack.core.cases import RECORDED
from evalstack.core.results.direction import Direction
from evalstack.core.wording import count, dollars, interval, moment, number, signed
from evalstack.formats import screen_text
from evalstack.reports.report import (
    Compared,
    Corrected,
    GateOutcome,
    Report,
    Result,
    Slice,
    Split,
    TargetSummary,
    Usage,
)

LAYER_ORDER = ("objective", "judge", "rag", "agent", "composite")
STATUS_COLOURS = {
    "passed": "green",
    "ungated": "white",
    "failed": "red",
    "crashed": "red",
    "incomplete": "yellow",
    "running": "cyan",
    "no_data": "white",
}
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
SLICES_SHOWN = 12
_CLASSES_SHOWN = 20


def qualifiers(result: Result) -> list[str]:
    """What keeps a figure from being the plain mean of all cases."""
    filled_up = ", filled up for its gate" if result.sample_filled else ""
    notes = [
        result.pass_at is not None and f"{'share' if result.lower_is_better else 'pass rate'} at {result.pass_at:g}",
        result.lower_is_better and "lower is better",
        result.is_partial and "partial",
        result.is_screened and "screened",
        result.when and f"when {result.when}",
        result.sample and f"{result.sample * 100:.3g}% sample{filled_up}",
    ]
    return [note for note in notes if note]


def count_parts(result: Result) -> list[tuple[str, str]]:
    """Each kind of case that a result has, with its number in words."""
    kinds = {"skipped": result.skipped, "errors" if result.errors > 1 else "error": result.errors}
    kinds |= {"not reached": result.missing}
    return [("scored", f"{result.scored:,} scored"), *((kind, f"{n:,} {kind}") for kind, n in kinds.items() if n)]


def sources(result: Result) -> str:
    """Which of the counted cases took no work. They are among the others, and no outcome of their own."""
    spared = {"by the screen": result.screen.settled if result.screen else 0, "reused": result.reused}
    parts = [f"{n:,} {how}" for how, n in spared.items() if n]
    return f"(of these, {' and '.join(parts)})" if parts else ""


def counts(result: Result) -> str:
    """How many cases of a result were scored, skipped, failed and not reached, and how many of them reused."""
    return f"{', '.join(words for _, words in count_parts(result))} {sources(result)}".strip()


def extent(report: Report) -> str:
    """The cases of a run, such as `400 cases`, or `52 of 400 cases` where some metric got no further."""
    shares = [1 - result.unreached / result.total for result in report.results if result.unreached]
    reached = f"{int(round(min(shares) * report.cases, 6)):,} of " if shares else ""
    return reached + count(report.cases, "case")


def window(span: tuple[datetime, datetime]) -> str:
    """The span of time whose rows a query gave to a run."""
    return f"Rows from {moment(span[0])} to {moment(span[1])}"


def pruned(at: datetime) -> str:
    """What stands in for the text of a pruned run."""
    return f"This run's text was pruned on {moment(at)}. Its values and versions are kept."


def notes(report: Report) -> list[str]:
    """All that a reader must know beside a run's figures."""
    return [*report.notes, *_doubted_gates(report), *([pruned(report.pruned_at)] if report.pruned_at else [])]


def _doubted_gates(report: Report) -> Iterator[str]:
    """A sentence for each limit that the judge's rate meets and the corrected rate does not."""
    for result in report.results:
        for gate in report.gates_of(result):
            if not (result.corrected and gate.passed):
                continue
            (rule, limit), value = gate.rule.split(), result.corrected.value
            if (rule == "min" and value < float(limit)) or (rule == "max" and value > float(limit)):
                yield (
                    f"{named(gate, report)} met `{gate.rule}` by the judge's rate, which is what a gate reads. "
                    f"Corrected by people's labels it is {number(value)}, which would not meet it."
                )


def named(about: Result | GateOutcome, report: Report) -> str:
    """A metric's id, with its target where the run has several."""
    return f"{about.metric} on {about.target}" if len(report.targets) > 1 else about.metric


def failed_gates(report: Report) -> list[str]:
    """Each gate that failed, with the reason."""
    return [f"{named(gate, report)}: {gate.reason}" for gate in report.gates if not gate.passed]


def tone(value: float, lower_is_better: bool, pass_at: float | None) -> str:
    """Whether one case's value is `good`, `fair` or `poor`. Under `pass_at`, it passes or it fails."""
    if pass_at is not None:
        return "poor" if Direction(lower_is_better, pass_at).fails(value) else "good"
    merit = 1 - value if lower_is_better else value
    return "good" if merit >= 0.8 else "fair" if merit >= 0.4 else "poor"


def compared_targets(compared: Compared) -> str:
    """The target of both sides, or that of each. Blank for recorded outputs."""
    if compared.target_a != compared.target:
        return f"{compared.target_a} → {compared.target}"
    return "" if compared.target == RECORDED else compared.target


def moves(compared: Compared) -> str:
    """How many cases fell and rose."""
    return f"{count(compared.fell or 0, 'case')} fell and {compared.rose or 0:,} rose"


def pairs(compared: Compared) -> str:
    """How many cases a comparison could pair, and how many not."""
    return count(compared.pairs, "pair") + (f", {compared.unpaired:,} unpaired" if compared.unpaired else "")


def spending(usage: Usage) -> str:
    """A run's calls, tokens and cost."""
    if not usage.calls:
        return "no calls to remote models"
    cost = dollars(usage.cost_usd or 0)
    if usage.unpriced_calls:
        cost = f"{cost} and {count(usage.unpriced_calls, 'call')} of unknown cost" if usage.cost_usd else "cost unknown"
    return f"{count(usage.calls, 'call')}, {count(usage.input_tokens + usage.output_tokens, 'token')}, {cost}"


def details(result: Result, report: Report) -> list[str]:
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
        screen_text.summary(result.screen),
        result.corrected and _corrected(result.corrected),
        result.not_corrected and f"not corrected for the judge's errors: {result.not_corrected}",
        given.get("note"),
        given.get("signature"),
        flagged and f"{count(flagged, 'case')} scored high although a number or a negation differs from the reference",
        _weakest("weakest classes", {name: row["f1"] for name, row in given.get("classes", {}).items()}),
        _weakest("weakest types", {name: row["f1"] for name, row in given.get("types", {}).items()}),
        _weakest("worst fields", given.get("fields", {})),
        _confusions(given.get("confusion", {})),
    ]
    return [line for line in lines if line]


def _corrected(corrected: Corrected) -> str:
    basis = (
        f"{corrected.labels:,} random labels"
        if corrected.method == "PPI++"
        else "its calibration, if it errs here as it did there"
    )
    bounds = f" ({interval(corrected.ci)})" if corrected.ci else ""
    return f"corrected for the judge's errors {number(corrected.value)}{bounds}, by {corrected.method} from {basis}"


def _weakest(title: str, values: dict[str, float]) -> str:
    weakest = sorted((value, name) for name, value in values.items() if value < 1)[:5]
    return f"{title}: " + ", ".join(f"{name} {value:.2f}" for value, name in weakest) if weakest else ""


def _confusions(matrix: dict[str, dict[str, int]]) -> str:
    cells = sorted((-n, true, given) for true, row in matrix.items() for given, n in row.items() if given != true)[:3]
    return "most confused: " + ", ".join(f"{true} as {given} ({-n:,})" for n, true, given in cells) if cells else ""


def target_cells(summary: TargetSummary) -> list[str]:
    """A target's row under `TARGET_HEADERS`."""
    amounts = summary.median_latency_ms, summary.p95_latency_ms, summary.mean_tokens
    return [
        summary.version,
        *(f"{n:,}" if n else "" for n in (summary.outputs, summary.errors, summary.reused)),
        *("" if amount is None else f"{amount:,.0f}" for amount in amounts),
        "" if summary.mean_cost_usd is None else dollars(summary.mean_cost_usd),
    ]


def shown_slices(result: Result, column: str) -> list[Slice]:
    """A result's slices of one column or, where they are too many, the worst."""
    parts = [part for part in result.slices if part.column == column]
    if len(parts) <= SLICES_SHOWN:
        return parts
    sign = Direction(result.lower_is_better).sign
    return sorted(parts, key=lambda part: (part.value is None, sign * (part.value or 0)))[:SLICES_SHOWN]


def other_slices(result: Result, column: str) -> list[Slice]:
    """Those that `shown_slices` leaves out."""
    shown = {part.label for part in shown_slices(result, column)}
    return [part for part in result.slices if part.column == column and part.label not in shown]


def verdict(report: Report) -> str:
    """The closing sentence on a run."""
    gates, failed = len(report.gates), sum(not gate.passed for gate in report.gates)
    errors = count(sum(result.errors for result in report.results), "error")
    retry = "." if report.window else "; the next run tries those cases again."  # a window's notes say which
    return {
        "passed": f"Passed {count(gates, 'gate')}.",
        "ungated": "Done. The spec has no gates.",
        "failed": f"Failed {failed} of {count(gates, 'gate')}.",
        "incomplete": f"Incomplete. {report.stopped or f'{errors} left{retry}'}",
        "no_data": "No data in this window.",
        "crashed": "Crashed: its process was killed, so no gate was decided. What it computed is kept.",
        "running": "Still running.",
    }[report.state]


def split(parts: Split | None) -> str:
    """How much of a move is the system's and how much the judge's; empty where the judge is the same."""
    if not parts:
        return ""
    return (
        f"Of the whole move of {signed(parts.total)}, {signed(parts.system)} is the system's and "
        f"{signed(parts.judge)} the judge's."
    )


def call_facts(call: dict[str, Any]) -> str:
    """The model, tokens, cost and latency of one call."""
    tokens = call["input_tokens"] and f"{call['input_tokens']} + {call['output_tokens']} tokens"
    cost = "cost unknown" if call["cost_usd"] is None else dollars(call["cost_usd"])
    latency = call["latency_ms"] and f"{call['latency_ms']:,.0f} ms"
    batch = call.get("batch") and f"in the batch {call['batch']}"
    return ", ".join(filter(None, [call["model_served"], tokens, cost, latency, batch]))


def confusion_table(matrix: dict[str, dict[str, int]]) -> tuple[list[str], list[tuple[str, list[int]]]]:
    """The columns and rows of a confusion matrix, cut to the classes with the most mistakes."""

    def mistakes(true: str) -> int:
        return sum(matrix[true].values()) - matrix[true].get(true, 0)

    shown = sorted(sorted(matrix, key=mistakes, reverse=True)[:_CLASSES_SHOWN])
    columns = shown + sorted({given for true in shown for given in matrix[true]} - set(shown))
    return columns, [(true, [matrix[true].get(given, 0) for given in columns]) for true in shown]
