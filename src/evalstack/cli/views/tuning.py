"""A tuning in the terminal."""

import re

from evalstack.cli.terminal import print_table, say, text
from evalstack.cli.views.judges import show_diff
from evalstack.core.wording import count, number
from evalstack.formats import judge_text, run_text, tuning_text
from evalstack.labels.tuning.records import TuningForecast, WrittenJudge
from evalstack.services.judges.tune.service import Tuning

_LIST_OF_HASHES = re.compile(r"(?<=,)(?:[0-9a-f]{10},){3,}[0-9a-f]{10}")
_STYLES = {"better": "green", "as good": "green", "worse": "red", "unclear": "yellow", "present": "dim"}


def show_tuning(found: Tuning, wanted_written: bool) -> None:
    """Print the candidates, the recommendation, and what was or could be saved."""
    learnt = f", after learning from {found.learnt_on:,} others" if found.learnt_on else ""
    say(f"Candidates against {found.version}, on {count(found.tested_on, 'labelled output')}{learnt}", "bold")
    say()
    rows = [(*tuning_text.row(each)[:-1], text(each.verdict, _STYLES[each.verdict])) for each in found.candidates]
    print_table(*tuning_text.HEADERS, rows=rows)
    say()
    if found.in_examples:
        say(judge_text.left_out_as_examples(found.metric, found.in_examples))
    for line in (*tuning_text.caveats(found.candidates), *found.notes):
        say(line, "yellow")
    say(tuning_text.recommendation(found.candidates, found.recommended), "bold")
    best = next(each for each in found.candidates if each.name == found.recommended)
    if found.written:
        _show_written(found.written)
    elif best.diff:
        show_diff("What changes", best.diff)
        say("Add --write to save it. That buys no reply again.")
    elif wanted_written:
        say("Nothing was written.")
    say()
    say(f"{count(len(found.runs), 'run')}: {run_text.spending(found.usage)}", "dim")


def show_forecast(expected: TuningForecast) -> None:
    """Print what a tuning would take."""
    for line in tuning_text.forecast(expected):
        say(line)


def _show_written(written: WrittenJudge) -> None:
    say()
    show_diff(f"Wrote {written.file}", _LIST_OF_HASHES.sub("…", written.diff))
    report = written.calibration
    say(f"{report.version} has a kappa of {number(report.kappa)} on {count(report.n, 'label')} that it never saw.")
    for line in (*judge_text.calibration_lines(report), *report.notes):
        say(line)
    if not written.is_in_use:
        say(f"To use it, put `- use: {written.use}` in place of the judge in the spec.", "bold")
