"""`generate`: cases from documents."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.exit_codes import INCOMPLETE
from evalstack.cli.options import BudgetCallsOption, BudgetUsdOption, JsonOption, StoreOption, VerboseOption
from evalstack.cli.terminal import print_json

commands = typer.Typer()


@commands.command()
def generate(
    documents: Annotated[
        Path,
        typer.Argument(
            metavar="DOCS", help="A folder of Markdown, text, HTML, PDF and DOCX, or a table of chunks with their ids."
        ),
    ],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help="A name in registry/models, or an id.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A new .jsonl, .csv, .xlsx or .parquet file.")
    ],
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", help="How many cases.")] = 50,
    kinds: Annotated[
        str | None,
        typer.Option(
            metavar="LIST", help="In equal parts, or with shares. By default single=3,multi=1,unanswerable=1."
        ),
    ] = None,
    checker: Annotated[str | None, typer.Option(metavar="MODEL", help="Checks the cases. By default --model.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed draws other passages.")] = 0,
    calls_per_case: Annotated[
        int, typer.Option(min=2, metavar="N", help="It stops at this many calls for each case asked for.")
    ] = 3,
    passage_size: Annotated[
        int, typer.Option(min=200, max=20_000, metavar="N", help="The most characters in a passage.")
    ] = 1500,
    budget_usd: BudgetUsdOption = None,
    budget_calls: BudgetCallsOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what is read and what it would cost.")] = False,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have a model write cases from documents, each with quotes that are found in its source."""
    from evalstack.cli.environment import terminal_environment
    from evalstack.cli.views.generation import show_generated, show_outlook
    from evalstack.services.authoring.generate import GenerateRequest, Generation

    request = GenerateRequest(
        documents, count, model, output, kinds, checker, seed, calls_per_case, passage_size, budget_usd, budget_calls
    )
    generation = Generation(request)
    if dry_run:
        print_json(generation.outlook) if as_json else show_outlook(generation.outlook)
        return
    with terminal_environment(store, verbose) as environment:
        show_outlook(generation.outlook, errors=True)
        generated = generation.carry_out(environment)
    print_json(generated) if as_json else show_generated(generated, request)
    if generated.status == "incomplete":
        raise typer.Exit(INCOMPLETE)
