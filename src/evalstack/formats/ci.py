"""A run for continuous integration: JUnit XML, and Markdown for a pull request. Both hold figures and ids only."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalstack.formats import wording
from evalstack.reports.report import Report, Result

_NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit(report: Report) -> str:
    """A test for each result, which has an error where the run is incomplete for it, and one for each gate."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=report.spec, id=report.run, time=f"{report.seconds or 0:.3f}")
    for result in report.results:
        case = SubElement(suite, "testcase", classname=f"{report.spec}.{result.target}", name=result.metric)
        if report.status == "incomplete" and (result.errors or result.missing):
            SubElement(case, "error", message=wording.counts(result))
        SubElement(case, "system-out").text = f"{wording.number(result.value)} {wording.interval(result.ci)}"
    for gate in report.gates:
        case = SubElement(
            suite, "testcase", classname=f"{report.spec}.{gate.target}", name=f"{gate.metric}: {gate.rule}"
        )
        if not gate.passed:
            SubElement(case, "failure", message=gate.reason)
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(name, str(len(suite.findall(path))))
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode", xml_declaration=True)) + "\n"


def markdown(report: Report) -> str:
    headers = ["Metric", "Target", "Value", "95% interval", "Against baseline", "Cases", "Judge", "Gates"]
    rows = [_cells(result, report) for result in report.results]
    kept = [at for at in range(len(headers)) if any(row[at] for row in rows)]
    table = [[headers[at] for at in kept], ["---"] * len(kept), *([_inert(row[at]) for at in kept] for row in rows)]
    failures = [f"**{_inert(gate.metric)}**: {_inert(gate.reason)}" for gate in report.gates if not gate.passed]
    sign = {"passed": "✅", "no_data": "➖", "failed": "❌"}.get(report.status, "⚠️")
    paragraphs = [
        f"### {sign} {_inert(report.spec)}: {report.status.replace('_', ' ')}",
        "\n".join(f"| {' | '.join(row)} |" for row in table) if kept else "",
        "\n".join(f"- {line}" for line in (*failures, *map(_inert, report.notes))),
        f"Run `{report.run}`: {wording.count(report.cases, 'case')}, {_inert(wording.spending(report.usage))}.",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _cells(result: Result, report: Report) -> list[str]:
    changes = [c for c in report.against_baseline if (c.metric, c.target) == (result.metric, result.target)]
    return [
        ", ".join([result.metric, *wording.qualifiers(result)]),
        result.target if len(report.targets) > 1 else "",
        wording.number(result.value),
        wording.interval(result.ci),
        "".join(f"{wording.signed(c.difference)} {c.verdict} ({wording.pairs(c)})".strip() for c in changes),
        wording.counts(result),
        f"{result.version}, {wording.calibration(result.calibration)}" if result.judge_version else "",
        ", ".join(f"{'✓' if gate.passed else '✗'} {gate.rule}" for gate in report.gates_of(result)),
    ]


def _inert(text: str) -> str:
    """No markup, and no mention of a user."""
    return re.sub(r"([\\`*_\[\]<>|#$~&])", r"\\\1", " ".join(text.split())).replace("@", "@\u200b")
