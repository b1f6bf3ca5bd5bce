"""A run's report in the terminal."""

import shlex

from rich.text import Text

from evalstack.cli.terminal import heading, print_json, print_table, say, text
from evalstack.cli.views.comparison import show_compared
from evalstack.cli.views.failures import show_largest
from evalstack.core import wording
from evalstack.core.cases import excerpt
from evalstack.core.secrecy import secrets
from evalstack.formats import judge_text, run_text
from evalstack.reports.failures.records import Kinds
from evalstack.reports.report import Report, Result
from evalstack.reports.stored import ScoreRow
from evalstack.services.runs.show import ShownRun


def show_report(run: ShownRun, as_json: bool, store_option: str | None) -> None:
    """Print a run's figures, gates and worst cases. `store_option` is repeated in the command that it suggests."""
    report, worst = run.report, run.worst
    if as_json:
        kinds = [found.model_dump(mode="json", exclude={"kinds": {"__all__": {"cases"}}}) for found in run.kinds]
        print_json(report.model_dump(mode="json") | {"worst": [row.model_dump() for row in worst], "kinds": kinds})
        if report.stopped:
            say(report.stopped, "yellow", errors=True)
        return
    took = f", {wording.duration(report.seconds)}" if report.seconds is not None else ""
    say(f"{report.spec}: run {report.run}", "bold")
    say(f"{run_text.extent(report)}, {run_text.spending(report.usage)}{took}", "dim")
    if report.window:
        say(run_text.window(report.window), "dim")
    if report.cases:
        say()
        _results(report)
    _targets(report)
    _baseline(report)
    _slices(report)
    _worst(worst, report)
    say()
    _closing(report, run.kinds)
    if report.altered:
        say("That verdict cannot be trusted: the run does not match its seal.", "bold red")
    elif report.seal:
        say(f"Seal: {report.seal}", "dim")
    if run.score_to_audit:
        option = f" --store {shlex.quote(secrets.without_credentials(store_option))}" if store_option else ""
        say(f"Audit a score: evalstack audit {run.score_to_audit}{option}", "dim")


def _results(report: Report) -> None:
    rows, layer = [], None
    for result in sorted(report.results, key=lambda result: run_text.LAYER_ORDER.index(result.layer)):
        gates = report.gates_of(result)
        verdicts = [
            text(f"{'✓' if gate.passed else '✗'} {gate.rule}", "green" if gate.passed else "red") for gate in gates
        ]
        scale = wording.on_scale(result.value, result.scale) if result.pass_at is None else ""
        rows.append(
            (
                text(result.layer if result.layer != layer else "", "dim"),
                text(result.metric) + text("".join(f"\n{note}" for note in run_text.qualifiers(result)), "dim"),
                result.target if len(report.targets) > 1 else "",
                text(wording.number(result.value), "bold") + text(scale and f"\n{scale}", "dim"),
                wording.interval(result.ci),
                _counts(result),
                text(result.version) + text(f"\n{judge_text.calibration(result.calibration)}", "dim")
                if result.judge_version
                else "",
                text("\n").join(verdicts),
            )
        )
        layer = result.layer
    print_table("Layer", "Metric", "Target", ">Value", "95% interval", "Cases", "Judge", "Gate", rows=rows)
    details = [
        (report.name_of(result.metric, result.target), line)
        for result in report.results
        for line in run_text.details(result, report)
    ]
    if details:
        say()
    for name, line in details:
        say(f"{name}: {line}", "dim")


def _counts(result: Result) -> Text:
    styles = {"error": "red", "errors": "red", "not reached": "yellow"}
    outcomes = text(", ").join(text(words, styles.get(kind, "")) for kind, words in run_text.count_parts(result))
    sources = run_text.sources(result)
    return outcomes + text(sources and f" {sources}", "dim")


def _baseline(report: Report) -> None:
    if report.against_baseline:
        heading(f"This run (B) against the baseline {report.baseline} (A)")
        show_compared(report.against_baseline)


def _targets(report: Report) -> None:
    if report.produced:
        say()
        print_table(*run_text.TARGET_HEADERS, rows=[run_text.target_cells(summary) for summary in report.produced])


def _slices(report: Report) -> None:
    for column in dict.fromkeys(part.column for result in report.results for part in result.slices):
        heading(f"By {column}")
        rows = [
            (
                "" if index else report.name_of(result.metric, result.target),
                part.label or "(blank)",
                wording.number(part.value),
                wording.interval(part.ci),
                f"{part.scored:,}",
            )
            for result in report.results
            for index, part in enumerate(run_text.shown_slices(result, column))
        ]
        print_table("Metric", column, ">Value", "95% interval", ">Scored", rows=rows)
        if (total := sum(part.column == column for part in report.results[0].slices)) > run_text.SLICES_SHOWN:
            say(f"The worst {run_text.SLICES_SHOWN} of {total:,}; --json has them all.", "dim")


def _worst(worst: list[ScoreRow], report: Report) -> None:
    if worst:
        heading("Worst cases")
        rows = [
            (
                report.name_of(row.metric, row.target),
                excerpt(row.case_id, 28),
                text("error", "red") if row.status == "error" else wording.number(row.value, 2),
                row.score_id,
                excerpt(row.reason or "", 240),
            )
            for row in worst
        ]
        print_table("Metric", "Case", ">Value", ">Score id", "Reason", rows=rows)


def _closing(report: Report, kinds: list[Kinds]) -> None:
    if oldest := min((result.oldest_reused for result in report.results if result.oldest_reused), default=None):
        say(f"Reused scores were up to {wording.age(oldest, report.started_at)} old; --fresh reuses nothing.", "dim")
    for note in run_text.notes(report):
        say(note, "yellow")
    unshown = {(found.metric, found.target): found for found in kinds}
    for gate in report.gates:
        if not gate.passed:
            say(f"✗ {report.name_of(gate.metric, gate.target)}: {gate.reason}", "red")
            if found := unshown.pop((gate.metric, gate.target), None):
                show_largest(found)
    say(run_text.verdict(report), f"bold {run_text.STATUS_COLOURS[report.state]}")
