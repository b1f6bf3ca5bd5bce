"""The arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

StoreOption = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", help="The database. By default EVALSTACK_STORE, or SQLite in .evalstack/."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="An id, the start of one, `latest` or `previous`.")]
SpecArgument = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML file.")]
SpecName = Annotated[str | None, typer.Option("--spec", metavar="NAME", help="Only runs of the spec with this name.")]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Reuse nothing from earlier runs.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Show Prefect's and LiteLLM's logs.")]


def _finite(amount: float | None) -> float | None:
    if amount is not None and not math.isfinite(amount):
        raise typer.BadParameter(f"{amount} is no amount of dollars.")
    return amount


BudgetUsdOption = Annotated[
    float | None,
    typer.Option("--budget-usd", min=0, callback=_finite, metavar="USD", help="The most that it may spend on models."),
]
BudgetCallsOption = Annotated[
    int | None, typer.Option("--budget-calls", min=0, metavar="N", help="The most requests that it may send to models.")
]
