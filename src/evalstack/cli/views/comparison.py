"""A comparison of two runs in the terminal."""

from collections.abc import Sequence

from evalstack.cli.terminal import heading, print_table, say, text
from evalstack.cli.views.failures import show_changes
from evalstack.cli.views.judges import show_diff
from evalstack.core.cases import excerpt
from evalstack.core.wording import interval, number, signed
from evalstack.formats import run_text
from evalstack.reports.report import Compared, Comparison

_VERDICT_COLOURS = {"better": "green", "worse": "red", "unclear": "", "incomparable": "yellow"}


def show_comparison(comparison: Comparison) -> None:
    """Print two runs' figures side by side, what changed between them, and the cases that moved most."""
    say(f"A is {comparison.a}, B is {comparison.b}", "bold")
    say()
    show_compared(comparison.results)
    say()
    for result in comparison.results:
        say(f"{_named(result, comparison.results)}: {result.summary} {run_text.split(result.split)}".strip())
    if any(result.verdict == "incomparable" and result.pairs for result in comparison.results):
        say("--rescore judges A's stored outputs with B's judge, and splits the move between system and judge.", "dim")
    if comparison.not_in_both:
        say(f"Not in both: {', '.join(comparison.not_in_both)}", "dim")
    for note in comparison.notes:
        say(note, "yellow")
    show_changes(comparison.kinds)
    heading("What changed")
    for change in comparison.changes:
        show_diff(f"{change.of}: {change.part}", change.diff)
    if not comparison.changes:
        say("Nothing that lineage records.")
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
        for result in filter(lambda result: result.moved, comparison.results):
            say(f"{_named(result, comparison.results)}: {run_text.moves(result)}.", "dim")
        print_table("Metric", "Case", ">A", ">B", "Score ids", rows=rows)


def show_compared(results: Sequence[Compared]) -> None:
    """Print the table of differences, with a row for each metric."""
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
