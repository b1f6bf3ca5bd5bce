"""`init`: writing a first workspace."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import print_json, say
from evalstack.core.errors import invalid

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="By default, this one.")] = Path(),
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="A folder of documents, cases, traces, another tool's log, or a promptfoo configuration.",
        ),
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
    from evalstack.services.authoring.init import QUESTIONS, init_from_answers, init_from_file

    if source:
        written = init_from_file(folder, source, judge, _columns(fields or []))
    else:
        flags = {"objective": exact, "judge": free_text, "rag": rag, "agent": agent, "monitor": monitor}
        answered_yes = [key for key, is_set in flags.items() if is_set] or _ask(QUESTIONS)
        written = init_from_answers(folder, answered_yes, judge)
    if as_json:
        print_json(written)
        return
    say("Wrote " + ", ".join(written.files), "green")
    for note in written.notes:
        say(note, "yellow" if note.startswith(("Not carried", "To fill in")) else "")
    say(f"\nNext: {', then '.join(written.next)}", "bold")


def _ask(questions: dict[str, str]) -> list[str]:
    """The keys of the questions that get a yes. Where nobody can be asked, answers have one correct value."""
    if not sys.stdin.isatty():
        return ["objective"]
    return [key for key, question in questions.items() if typer.confirm(question, err=True)]


def _columns(fields: list[str]) -> dict[str, str]:
    if wrong := next((field for field in fields if "=" not in field), None):
        raise invalid("--field", f"`{wrong}` is not of the form output=COLUMN.")
    return dict(field.split("=", 1) for field in fields)
