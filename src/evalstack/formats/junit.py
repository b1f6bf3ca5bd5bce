"""A run as JUnit XML, for continuous integration. It holds figures and ids only."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalstack.core import wording
from evalstack.formats import run_text, screen_text
from evalstack.reports.report import Report

_NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_of(report: Report) -> str:
    """The report as XML: a test for each gate, and one for each result, which errs where the run is incomplete."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=report.spec, id=report.run, time=f"{report.seconds or 0:.3f}")
    if report.seal:
        SubElement(SubElement(suite, "properties"), "property", name="seal", value=report.seal)
    for result in report.results:
        case = SubElement(suite, "testcase", classname=f"{report.spec}.{result.target}", name=result.metric)
        if report.status == "incomplete" and (result.errors or result.missing):
            SubElement(case, "error", message=run_text.counts(result))
        figure = f"{wording.number(result.value)} {wording.interval(result.ci)}"
        standing = [*run_text.qualifiers(result), screen_text.summary(result.screen)]
        SubElement(case, "system-out").text = "; ".join([figure, *filter(None, standing)])
    for gate in report.gates:
        case = SubElement(
            suite, "testcase", classname=f"{report.spec}.{gate.target}", name=f"{gate.metric}: {gate.rule}"
        )
        if not gate.passed:
            SubElement(case, "failure", message=gate.reason)
    if report.status == "incomplete" and suite.find("*/error") is None:  # it was stopped after its last score
        case = SubElement(suite, "testcase", classname=report.spec, name="the run is complete")
        SubElement(case, "error", message=f"It was stopped. See `evalstack show {report.run}`.")
    if report.notes:
        SubElement(suite, "system-out").text = "\n".join(report.notes)
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(name, str(len(suite.findall(path))))
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode", xml_declaration=True)) + "\n"
