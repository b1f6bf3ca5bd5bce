"""Comparisons and calibrations in the terminal."""

from collections.abc import Sequence
from typing import Any

from evalstack.cli.audit_view import show_changes
from evalstack.cli.output import heading, print_table, say, text
from evalstack.core.cases import excerpt
from evalstack.formats import wording
from evalstack.formats.wording import count, interval, number, signed
from evalstack.reports.report import Calibration, Calibrations, Compared, Comparison

_VERDICT_COLOURS = {"better": "green", "worse": "red", "unclear": "", "incomparable": "yellow"}


def show_comparison(comparison: Comparison) -> None:
    say(f"A is {comparison.a}, B is {comparison.b}", "bold")
    say()
    show_compared(comparison.results)
    say()
    for result in comparison.results:
        say(f"{_named(result, comparison.results)}: {result.summary} {wording.split(result.split)}".strip())
    if any(result.verdict == "incomparable" and result.pairs for result in comparison.results):
        say("--rescore judges A's stored outputs with B's judge, and splits the move between system and judge.", "dim")
    if comparison.not_in_both:
        say(f"Not in both: {', '.join(comparison.not_in_both)}", "dim")
    heading("What changed")
    show_changes(
        [{"part": f"{change.of}: {change.part}", "diff": change.diff} for change in comparison.changes],
        "Nothing that lineage records.",
    )
    rows = [
        (
            _named(result, comparison.results),
            excerpt(moved.case_id, 40),
            number(moved.a, 2),
            number(moved.b, 2),
            f"{moved.score_a}, {moved.score_b}",
        )
        for result in comparison.results
        for moved in result.moved
    ]
    if rows:
        heading("Cases that moved most")
        print_table("Metric", "Case", ">A", ">B", "Score ids", rows=rows)


def show_compared(results: Sequence[Compared]) -> None:
    rows = [
        (
            _named(result, results),
            number(result.a),
            number(result.b),
            text(signed(result.difference), "bold"),
            interval(result.ci),
            *("" if p is None else f"{p:.2g}" for p in (result.p_value, result.p_adjusted)),
            f"{result.pairs:,}" + (f", {result.unpaired:,} unpaired" if result.unpaired else ""),
            text(result.verdict, _VERDICT_COLOURS[result.verdict]),
        )
        for result in results
    ]
    print_table("Metric", ">A", ">B", ">B - A", "95% interval", ">p", ">Adjusted", "Pairs", "Verdict", rows=rows)


def _named(result: Compared, among: Sequence[Compared]) -> str:
    return f"{result.metric} [{result.target}]" if len({other.target for other in among}) > 1 else result.metric


def show_calibrations(found: Calibrations) -> None:
    for judge in found.judges:
        say(f"{judge.version} against people, on {count(judge.n, 'labelled output')}", "bold")
        if judge.n:
            say()
            print_table("Figure", ">Value", "95% interval", rows=wording.calibration_figures(judge))
            _confusion(judge)
        _disagreements(judge)
        say()
        for line in wording.calibration_lines(judge):
            say(line)
        for note in judge.notes:
            say(note, "yellow")
        say()
    say(f"Run {found.run}: {wording.spending(found.usage)}", "dim")


def _confusion(judge: Calibration) -> None:
    if judge.confusion:
        say()
        rows = [
            (level, *(f"{round(n, 1):g}" for n in row))
            for level, row in zip(judge.levels, judge.confusion, strict=True)
        ]
        print_table("People \\ judge", *(f">{level}" for level in judge.levels), rows=rows)


def _disagreements(judge: Calibration) -> None:
    if judge.disagreements:
        heading("Worst disagreements")
        rows = [
            (excerpt(d.case_id, 28), number(d.people, 2), number(d.judge, 2), d.score_id, excerpt(d.reason or "", 240))
            for d in judge.disagreements
        ]
        print_table("Case", ">People", ">Judge", ">Score id", "The judge's reason", rows=rows)


def show_import(imported: dict[str, Any]) -> None:
    by = f" by {', '.join(imported['raters'])}" if imported["raters"] else ""
    say(
        f"Added {count(imported['added'], 'label')}{by}; {imported['known']:,} known already, "
        f"{count(imported['blank'], 'row')} left open."
    )
    for judge in imported["judges"]:
        if judge["agreement"]:
            heading(f"Agreement of {judge['version']} with people")
            rows = [
                (wording.moment(p["at"]), p["source"], f"{p['n']:,}", f"{p['accuracy']:.0%}")
                for p in judge["agreement"][-8:]
            ]
            print_table("When", "From", ">Labels", ">Agreement", rows=rows)
        if judge["drift"]:
            say(f"Drift: {judge['drift']}.", "red")
