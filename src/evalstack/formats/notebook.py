"""A run as HTML for a notebook's cell. Every text in it is escaped."""

from collections.abc import Iterable
from html import escape

from evalstack.core import wording
from evalstack.formats import run_text
from evalstack.formats.markdown import results_table
from evalstack.reports.report import Report

_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or a notebook would typeset what stands between two dollar signs


def html_of(report: Report) -> str:
    """The verdict, a table of the results with their standing, the failed gates and the notes."""
    headers, rows = results_table(report)
    body = "".join(_row("td", row) for row in rows)
    remarks = [
        *(f"✗ {report.name_of(gate.metric, gate.target)}: {gate.reason}" for gate in report.gates if not gate.passed),
        *(
            f"{report.name_of(result.metric, result.target)}: {line}"
            for result in report.results
            for line in run_text.details(result, report)
        ),
        *report.notes,
    ]
    facts = f"Run {report.run}: {wording.count(report.cases, 'case')}, {run_text.spending(report.usage)}."
    parts = [
        f"<p><strong>{escape(report.spec)}</strong>: {escape(run_text.verdict(report))}</p>",
        f"<table><thead>{_row('th', headers)}</thead><tbody>{body}</tbody></table>" if rows else "",
        f"<ul>{''.join(f'<li>{escape(remark)}</li>' for remark in remarks)}</ul>" if remarks else "",
        f"<p><small>{escape(facts)}</small></p>",
    ]
    return f'<div class="{_NO_MATH}">{"".join(parts)}</div>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
