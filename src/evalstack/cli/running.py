"""Commands that take a spec."""

import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.output import GATE_FAILED, INCOMPLETE, JsonOption, StoreOption, print_json

commands = typer.Typer()

SpecArgument = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML file.")]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Reuse nothing from earlier runs.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Show Prefect's and LiteLLM's logs.")]


@commands.command()
def run(
    spec: SpecArgument,
    fresh: FreshOption = False,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Keep the outputs that this run got from live targets.")
    ] = None,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a spec's cases, store the results and check its gates."""
    from evalstack.flows.orchestrator import Orchestrator

    with Orchestrator(verbose=verbose) as prefect:
        from evalstack.cli.progress import ProgressDisplay
        from evalstack.cli.report_view import show_report
        from evalstack.flows.runner import Interrupted, RunOptions, run_spec
        from evalstack.registry.store import Store

        try:
            with redirect_stdout(sys.stderr), ProgressDisplay() as progress:  # the user's Python may print
                report = run_spec(spec, RunOptions(store, fresh, verbose, resume), prefect, progress.watch)
        except Interrupted as interrupted:
            report = interrupted.report
        with closing(Store.read(store)) as opened:
            show_report(opened, report, as_json, store)
    raise typer.Exit({"failed": GATE_FAILED, "incomplete": INCOMPLETE}.get(report.status, 0))


@commands.command()
def check(
    spec: SpecArgument, fresh: FreshOption = False, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Find every mistake in a spec and its data, and show the plan with its cost. Calls no model."""
    from evalstack.cli.plan_view import show_plan
    from evalstack.flows.checking import check_spec

    with redirect_stdout(sys.stderr):
        checked = check_spec(spec, store, fresh)
    print_json(checked) if as_json else show_plan(checked)
