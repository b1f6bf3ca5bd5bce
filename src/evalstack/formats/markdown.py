"""A run as Markdown, for a pull request. It holds figures and ids only."""

import re

from evalstack.core import wording
from evalstack.formats import judge_text, run_text, screen_text
from evalstack.reports.report import Report, Result


def markdown_of(report: Report) -> str:
    """The status, a table of the results, the failed gates and the notes."""
    headers, rows = results_table(report)
    table = [headers, ["---"] * len(headers), *(list(map(_escaped, row)) for row in rows)]
    failures = [
        f"**{_escaped(report.name_of(gate.metric, gate.target))}**: {_escaped(gate.reason)}"
        for gate in report.gates
        if not gate.passed
    ]
    screens = [
        f"{report.name_of(each.metric, each.target)}: {screen_text.summary(each.screen)}."
        for each in report.results
        if each.is_screened
    ]
    sign = {"passed": "✅", "ungated": "➖", "no_data": "➖", "failed": "❌"}.get(report.state, "⚠️")
    paragraphs = [
        f"### {sign} {_escaped(report.spec)}: {report.state.replace('_', ' ')}",
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        "\n".join(f"- {line}" for line in (*failures, *map(_escaped, (*screens, *report.notes)))),
        f"Run `{report.run}`: {wording.count(report.cases, 'case')}, {_escaped(run_text.spending(report.usage))}."
        + (f" Seal `{report.seal}`." if report.seal else ""),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def results_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """Headers and rows, as plain text, without the columns that would be empty."""
    headers = ["Metric", "Target", "Value", "95% interval", "Against baseline", "Cases", "Judge", "Gates"]
    rows = [_cells(result, report) for result in report.results]
    kept = [at for at in range(len(headers)) if any(row[at] for row in rows)]
    return [headers[at] for at in kept], [[row[at] for at in kept] for row in rows]


def _cells(result: Result, report: Report) -> list[str]:
    changes = [c for c in report.against_baseline if (c.metric, c.target) == (result.metric, result.target)]
    return [
        ", ".join([result.metric, *run_text.qualifiers(result)]),
        result.target if len(report.targets) > 1 else "",
        wording.number(result.value),
        wording.interval(result.ci),
        "".join(f"{wording.signed(c.difference)} {c.verdict} ({run_text.pairs(c)})".strip() for c in changes),
        run_text.counts(result),
        f"{result.version}, {judge_text.calibration(result.calibration)}" if result.judge_version else "",
        ", ".join(f"{'✓' if gate.passed else '✗'} {gate.rule}" for gate in report.gates_of(result)),
    ]


def _escaped(text: str) -> str:
    """The text on one line, so that it can hold no markup and mention no user."""
    return re.sub(r"([\\`*_\[\]<>|#$~&])", r"\\\1", " ".join(text.split())).replace("@", "@\u200b")
