"""A calibration in the terminal."""

from evalstack.cli.terminal import heading, print_table, say
from evalstack.core.cases import excerpt
from evalstack.core.wording import count, number
from evalstack.formats import judge_text, run_text
from evalstack.labels.records import Calibration
from evalstack.reports.report import Calibrations

_SHOWN = 5


def show_calibrations(found: Calibrations) -> None:
    """Print each judge's agreement with people, and the cases on which they differ most."""
    for judge in found.judges:
        say(f"{judge.version} against people, on {count(judge.n, 'labelled output')}", "bold")
        if judge.n:
            say()
            print_table("Figure", ">Value", "95% interval", rows=judge_text.calibration_figures(judge))
            _confusion(judge)
        _disagreements(judge)
        say()
        for line in judge_text.calibration_lines(judge):
            say(line)
        for note in judge.notes:
            say(note, "yellow")
        say()
    say(f"Run {found.run}: {run_text.spending(found.usage)}", "dim")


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
        worst = judge.disagreements[:_SHOWN]
        rows = [
            (excerpt(d.case_id, 28), number(d.people, 2), number(d.judge, 2), d.score_id, excerpt(d.reason or "", 240))
            for d in worst
        ]
        print_table("Case", ">People", ">Judge", ">Score id", "The judge's reason", rows=rows)
        if len(worst) < len(judge.disagreements):
            say(f"There are {len(judge.disagreements):,} in all. `--disagreements FILE` writes them to a table.", "dim")
