"""`init`: a workspace that runs as it is, from the answers to five questions or from a file."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from evalstack.authoring import scaffold
from evalstack.authoring.drafts import Draft, with_schema
from evalstack.authoring.scaffold import QUESTIONS
from evalstack.core.disk.files import create, shown
from evalstack.core.disk.yamltext import read_yaml
from evalstack.core.wording import count

__all__ = ["QUESTIONS", "NewWorkspace", "init_from_answers", "init_from_file"]


@dataclass(frozen=True)
class NewWorkspace:
    """The files that were written, and what the user should know of them."""

    spec: str
    files: list[str]
    notes: list[str]
    next: list[str]  # the commands to give, in order


def init_from_answers(folder: Path, answered_yes: Collection[str], judge: str | None) -> NewWorkspace:
    """Write a workspace with example cases. `answered_yes` holds keys of QUESTIONS."""
    folder = folder.absolute()
    return _write(scaffold.from_answers(folder, answered_yes, judge or scaffold.default_judge()), folder)


def init_from_file(folder: Path, file: Path, judge: str | None, columns: dict[str, str]) -> NewWorkspace:
    """Write a workspace for documents, a promptfoo configuration, or a file of answers whose `columns` are named."""
    from evalstack.authoring.promptfoo.convert import convert, is_promptfoo
    from evalstack.datasets.corpus.passages import is_documents, read_corpus, unread_lines

    folder, file = folder.absolute(), file.absolute()
    if is_documents(file):
        corpus = read_corpus(file)
        draft = scaffold.from_documents(folder, file, judge or scaffold.default_judge())
        draft.notes[:0] = [f"Read {count(corpus.documents, 'document')}.", *unread_lines(corpus.unread)]
        return _write(draft, folder)
    may_be_configuration = file.suffix.lower() in (".yaml", ".yml") or "promptfoo" in file.name
    if may_be_configuration and is_promptfoo(read_yaml(file).data):
        return _write(convert(folder, file, judge), folder)
    return _write(scaffold.from_data(folder, file, judge or scaffold.default_judge(), columns), folder)


def _write(draft: Draft, folder: Path) -> NewWorkspace:
    create(with_schema(draft, folder).files)
    spec = shown(draft.spec)
    commands = [*filter(None, [draft.first_command]), f"evalstack check {spec}", f"evalstack run {spec}"]
    return NewWorkspace(spec, [shown(file) for file in draft.files], draft.notes, commands)
