"""Figures as people read them, in the terminal and on the page alike."""

from datetime import UTC, datetime
from typing import Any

LAYER_ORDER = ("objective", "judge", "rag", "agent", "composite")
SLICES_SHOWN = 12
STATUS_COLOURS = {"passed": "green", "failed": "red", "crashed": "red", "incomplete": "yellow"}
STATUS_COLOURS |= {"running": "cyan", "no_data": "white"}


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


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
    return [
        *([f"pass rate at {result.pass_at:g}"] if result.pass_at is not None else []),
        *([f"when {result.when}"] if result.when else []),
        *([f"{result.sample * 100:g}% sample"] if result.sample else []),
    ]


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
    return {
        "passed": f"Passed {count(gates, 'gate')}." if gates else "Done. The spec has no gates.",
        "failed": f"Failed {failed} of {count(gates, 'gate')}.",
        "incomplete": f"Incomplete. {report.stopped or f'{errors} left; the next run tries those cases again.'}",
        "no_data": "No data in this window.",
        "crashed": "Crashed: its process was killed. What it computed is kept.",
        "running": "Still running.",
    }[report.status]
