"""`run` and `cancel`: starting a run and stopping one."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from evalstack.cli.exit_codes import GATE_FAILED, INCOMPLETE
from evalstack.cli.options import FreshOption, JsonOption, RunArgument, SpecArgument, StoreOption, VerboseOption
from evalstack.cli.terminal import tell
from evalstack.core.disk.files import superseding

if TYPE_CHECKING:
    from evalstack.reports.report import Report

commands = typer.Typer()


@commands.command()
def run(
    spec: SpecArgument,
    fresh: FreshOption = False,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Keep the outputs that this run got from live targets.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="A run or an exported file to compare with; `none` makes the first."),
    ] = None,
    stop_early: Annotated[
        bool, typer.Option("--stop-early", help="Judge in random order, until the gates are decided.")
    ] = False,
    batch: Annotated[
        bool, typer.Option("--batch", help="Wait for the providers' batches: half the price, and up to a day.")
    ] = False,
    dask: Annotated[
        str | None,
        typer.Option("--runner", metavar="dask|ADDRESS", help="Compute on a local Dask cluster, or on a scheduler's."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the gates as JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a summary for a pull request.")
    ] = None,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a spec's cases, store the results and check its gates."""
    from evalstack.cli.environment import terminal_environment

    with ExitStack() as files:  # opened first, so that a path that cannot be written is found before any call
        junit_file = files.enter_context(superseding(junit)) if junit else None
        markdown_file = files.enter_context(superseding(markdown)) if markdown else None
        with terminal_environment(store, verbose, dask) as environment:
            from evalstack.services.runtime.runner import Interrupted, Runner

            with Runner(environment) as runner:
                from evalstack.services.runs import run as service
                from evalstack.services.runs.show import with_worst_cases

                try:
                    report = service.run(runner, service.RunRequest(spec, fresh, resume, baseline, stop_early, batch))
                except Interrupted as interrupted:
                    report = interrupted.report
        _write_for_ci(report, junit_file, markdown_file)
    from evalstack.cli.views.report import show_report

    show_report(with_worst_cases(runner.store, report), as_json, store)
    raise typer.Exit({"failed": GATE_FAILED, "incomplete": INCOMPLETE}.get(report.status, 0))


def _write_for_ci(report: "Report", junit_file: IO[bytes] | None, markdown_file: IO[bytes] | None) -> None:
    if junit_file:
        from evalstack.formats.junit import junit_of

        junit_file.write(junit_of(report).encode())
    if markdown_file:
        from evalstack.formats.markdown import markdown_of

        markdown_file.write(markdown_of(report).encode())


@commands.command()
def cancel(run: RunArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Stop a run, wherever it is running, and cancel its batches. What it computed is kept."""
    from evalstack.core.wording import count
    from evalstack.services.runs import cancel as service

    ended = service.cancel(store, run)
    if not ended.was_running:
        sentence = f"Run {ended.run} had ended already: {ended.status}."
    elif ended.status == "running":
        sentence = f"Run {ended.run} was asked to stop, and its process has not answered yet."
    else:
        sentence = f"Run {ended.run} has stopped. What it computed is kept."
    problems = [
        f"{f'The batch {each.id}' if each.id else 'A batch'} could not be cancelled. {each.problem}"
        for each in ended.batches
        if each.problem
    ]
    if cancelled := len(ended.batches) - len(problems):
        sentence += f" Cancelled {count(cancelled, 'batch')}; the next run with batches takes the finished replies."
    tell(ended, " ".join([sentence, *problems]), as_json)
    if ended.status == "running" or problems:
        raise typer.Exit(INCOMPLETE)
