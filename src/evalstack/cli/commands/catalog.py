"""`metrics`, `copy` and `schema`: what a spec can use."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import print_json, tell

commands = typer.Typer()


@commands.command()
def metrics(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Explain this one, with its options.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the metrics, or explain one."""
    from evalstack.cli.views.catalog import show_catalog, show_manual
    from evalstack.services.authoring.catalog import explain_metric, list_metrics

    if name is None:
        catalog = list_metrics(Path.cwd())
        print_json(catalog) if as_json else show_catalog(catalog)
    else:
        with redirect_stdout(sys.stderr):
            manual = explain_metric(Path.cwd(), name)
        print_json(manual) if as_json else show_manual(manual)


@commands.command()
def copy(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A ready judge, such as tone, or a prompt, such as claims.")
    ],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a ready judge or a built-in prompt into registry/, to edit it."""
    from evalstack.core.disk.files import shown
    from evalstack.services.authoring.copy import copy_built_in

    file = shown(copy_built_in(Path.cwd(), name))
    tell({"file": file}, f"Wrote {file}. Specs here now use it in place of the original.", as_json)


@commands.command()
def schema(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Print the JSON Schema of a spec, for editors. `init` writes it to registry/spec.schema.json."""
    from evalstack.authoring.editor_schema import spec_schema

    print_json(spec_schema())
