"""What a report and an audit say of a screen."""

from typing import TYPE_CHECKING, TypedDict

from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredScore, StoredStep
from evalstack.registry.run_data import screens
from evalstack.reports.report import Screened

if TYPE_CHECKING:  # an audit does without NumPy
    from evalstack.reports.figures.measures import Measured


class AuditedSignal(TypedDict):
    """One signal of a screen, and its value on one case."""

    name: str
    version: str | None  # None for a column
    weight: float
    value: float | None


class AuditedScreen(TypedDict):
    """A fitted screen, and what it made of one case. Of a case that it was not sure of, it keeps nothing."""

    version: str
    role: str  # `settled`, `audited`, `judged` or `unsure`
    verdict: float | None
    chance: float | None
    signals: list[AuditedSignal]
    intercept: float
    passes_above: float | None
    fails_below: float | None
    pilot: int


def screen_summary(store: Store, step: StoredStep, measured: "Measured | None") -> Screened:
    """What the screen of a step did, or why it did nothing."""
    stored = screens.of_step(store, step.id) or screens.StoredScreen(step.id, why_unused="the run did not get that far")
    summary = Screened(
        signals=list(step.settings.screen),
        version=stored.version,
        pilot=stored.pilot,
        calls_spared=stored.calls_spared,
        why_unused=stored.why_unused,
    )
    if measured and (rows := measured.screened):
        summary.settled, summary.audited = int(rows.is_settled.sum()), int(rows.is_audited.sum())
        summary.agreed = rows.agreed(measured.values)
        summary.standard_error, summary.reach = measured.screen_error.standard_error, measured.screen_error.reach
    return summary


def audited_screen(store: Store, score: StoredScore) -> AuditedScreen | None:
    """None where no screen settled any case of the score's step."""
    stored = screens.of_step(store, score.step)
    if not (stored and stored.version and stored.calls_spared and (fitted := versions.content(store, stored.version))):
        return None
    case = screens.sure_case(store, score.step, (score.position, score.trial))
    values: list[float | None] = [*case.signals] if case else [None] * len(fitted["signals"])
    return {
        "version": stored.version,
        "role": case.role if case else "unsure",
        "verdict": case.verdict if case else None,
        "chance": case.chance if case else None,
        "signals": [
            {"name": signal["name"], "version": signal["version"], "weight": signal["weight"], "value": value}
            for signal, value in zip(fitted["signals"], values, strict=True)
        ],
        "intercept": fitted["intercept"],
        "passes_above": fitted["passes_above"],
        "fails_below": fitted["fails_below"],
        "pilot": stored.pilot,
    }
