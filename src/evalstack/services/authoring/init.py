"""`init`: a workspace that runs as it is, from the answers to five questions or from a file."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from evalstack.authoring import scaffold
from evalstack.authoring.drafts import Draft, with_schema
from evalstack.authoring.scaffold import QUESTIONS
from evalstack.core.files import create, shown
from evalstack.core.yamltext import read_yaml

__all__ = ["QUESTIONS", "NewWorkspace", "init_from_answers", "init_from_file"]


@dataclass(frozen=True)
class NewWorkspace:
    """The files that were written, and what the user should know of them."""

    spec: str
    files: list[str]
    notes: list[str]


def init_from_answers(folder: Path, answered_yes: Collection[str], judge: str | None) -> NewWorkspace:
    """Write a workspace with example cases. `answered_yes` holds keys of QUESTIONS."""
    folder = folder.absolute()
    return _write(scaffold.from_answers(folder, answered_yes, judge or scaffold.default_judge()), folder)


def init_from_file(folder: Path, file: Path, judge: str | None, columns: dict[str, str]) -> NewWorkspace:
    """Write a workspace for a promptfoo configuration, or for a file of answers whose `columns` may be named."""
    from evalstack.authoring.promptfoo.convert import convert, is_promptfoo

    folder, file = folder.absolute(), file.absolute()
    may_be_configuration = file.suffix.lower() in (".yaml", ".yml") or "promptfoo" in file.name
    if may_be_configuration and is_promptfoo(read_yaml(file).data):
        return _write(convert(folder, file, judge), folder)
    return _write(scaffold.from_data(folder, file, judge or scaffold.default_judge(), columns), folder)


def _write(draft: Draft, folder: Path) -> NewWorkspace:
    create(with_schema(draft, folder).files)
    return NewWorkspace(shown(draft.spec), [shown(file) for file in draft.files], draft.notes)
