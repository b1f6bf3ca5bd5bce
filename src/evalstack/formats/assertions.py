"""Why a run did not pass, as the message of a failed test."""

from collections.abc import Sequence

from evalstack.core import wording
from evalstack.core.cases import excerpt
from evalstack.formats import run_text
from evalstack.reports.report import GateOutcome, Report
from evalstack.reports.stored import ScoreRow


def failed_gate(report: Report, gate: GateOutcome, cases: Sequence[ScoreRow]) -> list[str]:
    """The rule and its reason, the standing of its figure, and a line for each case."""
    lines = [f"{report.name_of(gate.metric, gate.target)} ({gate.rule}): {gate.reason}"]
    for result in report.results:
        if gate in report.gates_of(result):
            bounds = result.ci and f"95% interval {wording.interval(result.ci)}"
            lines.append(
                "  " + "; ".join(filter(None, [run_text.counts(result), *run_text.qualifiers(result), bounds]))
            )
    return lines + [f"  {_case(row)}" for row in cases]


def undecided(report: Report, errors: Sequence[ScoreRow]) -> list[str]:
    """For a run whose gates decide nothing, since it did not score all that it should have."""
    cases = (f"  {report.name_of(row.metric, row.target)}, {_case(row)}" for row in errors)
    return [run_text.verdict(report), *cases]


def message(report: Report, lines: Sequence[str]) -> str:
    """The lines, followed by the run's notes and by the command that shows more."""
    closing = f"For more of this run of `{report.spec}`: evalstack show {report.run}"
    return "\n".join([*lines, *report.notes, closing])


def _case(row: ScoreRow) -> str:
    value = wording.number(row.value, 2) if row.status == "scored" else row.status
    return f"case {excerpt(row.case_id, 120)}: {value} (score {row.score_id}) {excerpt(row.reason or '', 240)}".rstrip()
