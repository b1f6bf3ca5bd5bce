"""`init`: writing a first workspace."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import print_json, say
from evalstack.core.errors import invalid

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
