"""Commands that help to write a spec."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from evalstack.cli.output import INCOMPLETE, JsonOption, StoreOption, heading, print_json, print_table, say, tell
from evalstack.cli.running import SpecArgument
from evalstack.core.errors import invalid, suggest

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="By default, this one.")] = Path(),
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A file of answers, or a promptfoo configuration.")
    ] = None,
    fields: Annotated[
        list[str] | None, typer.Option("--field", metavar="NAME=COLUMN", help="With --from: which column is which.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="An answer has one correct value.")] = False,
    free_text: Annotated[bool, typer.Option("--free-text", help="Answers have many valid phrasings.")] = False,
    rag: Annotated[bool, typer.Option("--rag", help="Answers depend on retrieved context.")] = False,
    agent: Annotated[bool, typer.Option("--agent", help="The system acts before it answers.")] = False,
    monitor: Annotated[bool, typer.Option("--monitor", help="It will watch production traffic.")] = False,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The judge. By default `local`, if that is installed.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a workspace that runs as it is. It asks five questions unless flags answer them, and overwrites nothing."""
    from evalstack.authoring import scaffold
    from evalstack.core.files import create, shown

    folder = folder.absolute()
    if source:
        draft = _from_file(folder, source.absolute(), judge, fields or [])
    else:
        answers = dict(zip(scaffold.QUESTIONS, (exact, free_text, rag, agent, monitor), strict=True))
        if not any(answers.values()):
            is_asked = sys.stdin.isatty()
            answers = {
                key: typer.confirm(question, err=True) if is_asked else key == "objective"
                for key, question in scaffold.QUESTIONS.items()
            }
        draft = scaffold.from_answers(
            folder, [key for key, yes in answers.items() if yes], judge or scaffold.default_judge()
        )
    create(scaffold.with_schema(draft, folder).files)
    if as_json:
        return print_json({"spec": shown(draft.spec), "files": list(map(shown, draft.files)), "notes": draft.notes})
    say("Wrote " + ", ".join(map(shown, draft.files)), "green")
    for note in draft.notes:
        say(note, "yellow" if note.startswith("Not carried") else "")
    return say(f"\nNext: evalstack check {shown(draft.spec)}, then evalstack run {shown(draft.spec)}", "bold")


def _from_file(folder: Path, file: Path, judge: str | None, fields: list[str]) -> Any:
    from evalstack.authoring import scaffold
    from evalstack.authoring.promptfoo.convert import convert, is_promptfoo
    from evalstack.core.yamltext import read_yaml

    may_be_config = file.suffix.lower() in (".yaml", ".yml") or "promptfoo" in file.name
    if may_be_config and is_promptfoo(read_yaml(file).data):
        return convert(folder, file, judge)
    if wrong := next((field for field in fields if "=" not in field), None):
        raise invalid("--field", f"`{wrong}` is not of the form output=COLUMN.")
    return scaffold.from_data(
        folder, file, judge or scaffold.default_judge(), dict(field.split("=", 1) for field in fields)
    )


@commands.command("try")
def try_cases(
    spec: SpecArgument,
    cases: Annotated[int, typer.Option("--cases", "-n", min=1, max=50, help="How many of the first cases.")] = 3,
    case: Annotated[list[str] | None, typer.Option(metavar="ID", help="This case instead; may be repeated.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="ID", help="Only this metric, and what it needs.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a few cases at once and show the prompts and replies. Nothing is stored or reused."""
    from evalstack.cli.audit_view import show_tried
    from evalstack.core.redaction import masked_reasons
    from evalstack.services.trying import try_out
    from evalstack.specs.loader import load

    with redirect_stdout(sys.stderr):
        tried = masked_reasons([each.as_document() for each in try_out(load(spec), cases, case or [], metric)])
    print_json({"cases": tried}) if as_json else show_tried(tried)
    if any(step["status"] == "error" for each in tried for step in each["steps"]):
        raise typer.Exit(INCOMPLETE)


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
