"""`metrics`, `copy` and `schema`: what a spec can use."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import heading, print_json, print_table, say, tell
from evalstack.core.errors import invalid, suggest

commands = typer.Typer()


@commands.command()
def metrics(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Explain this one, with its options.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the metrics, or explain one."""
    from evalstack.authoring.manual import metric_manual
    from evalstack.specs.sections import LAYERS
    from evalstack.specs.workspace import Workspace
    from evalstack.tasks import catalog

    workspace = Workspace.around(Path.cwd())
    if name is None:
        manuals = sorted(
            map(metric_manual, catalog.built_in().values()), key=lambda manual: LAYERS.index(manual["layer"])
        )
        if as_json:
            return print_json({"metrics": manuals, "judges": list(workspace.shared("judges"))})
        print_table("Layer", "Metric", "What it tells", rows=[(m["layer"], m["name"], m["summary"]) for m in manuals])
        say(f"\nJudges for `use:`: {', '.join(workspace.shared('judges'))}")
        return say("`evalstack metrics NAME` explains one metric.")
    try:
        with redirect_stdout(sys.stderr):
            if (found := catalog.find(name, workspace.root)) is None:
                raise ValueError(f"There is no such metric. {suggest(name, catalog.names(workspace.root))}")
    except ValueError as error:
        raise invalid(name, str(error)) from None
    manual = metric_manual(found)
    return print_json(manual) if as_json else _explain(manual)


def _explain(manual: dict[str, Any]) -> None:
    say(f"{manual['name']} ({manual['layer']})", "bold")
    say(f"{manual['description']}\n\nIt reads {manual['reads']}.")
    if manual["options"]:
        heading("Options")
        print_table(
            "Option", "Takes", "Default", "Meaning", rows=[list(option.values()) for option in manual["options"]]
        )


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
    tell({"file": file}, f"Wrote {file}. Specs here now use it in place of the original.", as_json)


@commands.command()
def schema(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Print the JSON Schema of a spec, for editors. `init` writes it to registry/spec.schema.json."""
    from evalstack.authoring.editor_schema import spec_schema

    print_json(spec_schema())
