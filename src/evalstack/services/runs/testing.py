"""A run as tests: whether it has passed, and if not, a message that says why."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pydantic import Field

from evalstack.core.disk.files import shown
from evalstack.core.errors import EvalstackError, invalid
from evalstack.core.records import JsonRecord
from evalstack.core.secrecy import secrets
from evalstack.formats import assertions
from evalstack.registry.connection.store import Store
from evalstack.registry.records import WITH_VERDICT
from evalstack.reports.cases import failing_cases
from evalstack.reports.evidence import is_short_through_outage
from evalstack.reports.gates import by_gate
from evalstack.reports.report import GateOutcome, Report
from evalstack.services.runs.run import RunRequest, run
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.specs.documents.gate_names import gate_names
from evalstack.specs.loader import read_settings
from evalstack.specs.sections import Gate
from evalstack.specs.workspace import unload_env


class GateTests(JsonRecord):
    """How the tests of one spec came out."""

    run: str | None = None
    error: str | None = None  # why no gate was decided
    skipped: str | None = None
    failures: dict[str, str | None] = Field(default_factory=dict)  # by the name of each test; None where it passed
    outages: list[str] = Field(default_factory=list)  # those of the failures that say nothing of the system


def why_not_passed(store_url: str | None, report: Report) -> str | None:
    """None only for a run that scored all that it should have, met every gate, and is as it was sealed."""
    if report.altered:
        return assertions.message(report, [])  # its first note says what was altered
    if report.status == "passed":
        return None
    with closing(Store.read(store_url)) as store:
        return _failure(store, report, report.gates) if report.status == "failed" else _undecided(store, report)


def run_as_tests(spec: Path, store_url: str | None, *, fresh: bool, baseline: str | None) -> GateTests:
    """Run a spec once. `baseline` counts only where a gate needs one, since it is given for a whole suite."""
    try:
        return _run_as_tests(spec, store_url, fresh, baseline)
    except EvalstackError as error:
        return GateTests(error=secrets.scrub(str(error)))
    finally:
        unload_env()  # the suite's other tests should not find this workspace's keys


def _run_as_tests(spec: Path, store_url: str | None, fresh: bool, baseline: str | None) -> GateTests:
    names, gates = gate_names(spec), read_settings(spec).gates
    needs_baseline = any(gate.max_drop is not None for gate in gates)
    if needs_baseline and baseline is None:
        fix = "Name a run or an exported file with --evalstack-baseline, or make the first with `none`."
        raise invalid(shown(spec), "A `max_drop` gate needs a baseline.", fix)
    with Runner(Environment(store_url)) as runner:
        report = run(runner, RunRequest(spec, fresh, baseline=baseline if needs_baseline else None))
        if report.status == "no_data":
            return GateTests(run=report.run, skipped="No data in this window.")
        if report.status not in WITH_VERDICT:
            return GateTests(run=report.run, error=_undecided(runner.store, report))
        outcomes = by_gate(gates, report) or [report.gates]
        failures = {name: _failure(runner.store, report, own) for name, own in zip(names, outcomes, strict=True)}
        of_gates = zip(names, gates, outcomes, strict=False)  # without gates, the one test has none
        outages = [name for name, gate, own in of_gates if _is_outage(report, gate, own)]
        return GateTests(run=report.run, failures=failures, outages=outages)


def _is_outage(report: Report, gate: Gate, outcomes: Sequence[GateOutcome]) -> bool:
    """Whether, wherever the gate failed, it did so for errors that `max_error_rate` let the run survive."""
    target_errors = {summary.target: summary.errors for summary in report.produced}
    short = {
        result.target
        for result in report.results
        if gate.covers(result.metric, result.target)
        and is_short_through_outage(gate, result, target_errors.get(result.target, 0))
    }
    failed = {outcome.target for outcome in outcomes if not outcome.passed}
    return bool(failed) and failed <= short


def _failure(store: Store, report: Report, outcomes: Sequence[GateOutcome]) -> str | None:
    failed = [gate for gate in outcomes if not gate.passed]
    parts = (assertions.failed_gate(report, gate, failing_cases.behind_gate(store, report, gate)) for gate in failed)
    return assertions.message(report, [line for lines in parts for line in lines]) if failed else None


def _undecided(store: Store, report: Report) -> str:
    return assertions.message(report, assertions.undecided(report, failing_cases.with_errors(store, report)))
