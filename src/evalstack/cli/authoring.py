"""Commands that help to write a spec."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.output import JsonOption, StoreOption, print_json, say

commands = typer.Typer()


@commands.command()
def copy(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A ready judge, such as tone, or a prompt, such as claims.")
    ],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a ready judge or a built-in prompt into registry/, to edit it."""
    from evalstack.core.files import shown
    from evalstack.specs.workspace import Workspace

    file = shown(Workspace.around(Path.cwd()).copy_out(name))
    print_json({"file": file}) if as_json else say(f"Wrote {file}. Specs here now use it in place of the original.")
