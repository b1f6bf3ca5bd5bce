"""A new spec for an uploaded file or uploaded documents: what `init` writes, but with no Python to fill in."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from evalstack.authoring import scaffold
from evalstack.authoring.data_file import read_data
from evalstack.authoring.drafts import SCHEMA_FILE, Draft, with_schema
from evalstack.core.cases import as_text, excerpt
from evalstack.core.disk.files import create
from evalstack.core.errors import invalid
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.wording import count
from evalstack.datasets.corpus.passages import is_documents, read_corpus, unread_lines
from evalstack.services.authoring.generate import GenerateRequest, Generation
from evalstack.services.workbench.environment import reading_workspace
from evalstack.services.workbench.files import WorkspaceFiles

QUESTIONS, default_judge = scaffold.QUESTIONS, scaffold.default_judge
FIELDS = {
    "input": "The question",
    "output": "The answer to score",
    "reference": "The right answer",
    "contexts": "Retrieved passages",
    "messages": "A whole conversation",
    "tool_calls": "Tool calls made",
    "expected_tool_calls": "Tool calls expected",
}
_ROWS_SHOWN = 3


@dataclass(frozen=True)
class Upload:
    """What an upload holds, and what `init` would make of it."""

    name: str
    summary: list[str]
    is_documents: bool = False
    examples: dict[str, list[str]] = field(default_factory=dict)  # by column
    fields: dict[str, str] = field(default_factory=dict)  # our name: their column
    answered_yes: Collection[str] = ()
    has_answers: bool = False


@dataclass(frozen=True)
class Choices:
    """What a person has confirmed and answered."""

    fields: dict[str, str]
    answered_yes: Collection[str]
    judge: str | None
    system: str = ""  # the model or the address that answers, where the data has no answers
    writer: str = ""  # the model that writes cases from documents
    cases: int = 50


def look_at(files: WorkspaceFiles, name: str, fields: dict[str, str]) -> Upload:
    """Read an upload, taking these columns as these fields. Where none is given, they are guessed."""
    path = files.path(name)
    if is_documents(path):
        corpus = read_corpus(path)
        return Upload(name, [f"Read {count(corpus.documents, 'document')}.", *unread_lines(corpus.unread)], True)
    data = read_data(path, fields, guess=not fields)
    columns, first = data.dataset.columns, [case.fields for case in islice(data.dataset, _ROWS_SHOWN)]
    examples = {
        column: [excerpt(as_text(case.get(columns.stored_name(column) or column)), 90) for case in first]
        for column in columns.found
    }
    summary, layers = [f"Read {count(len(data.dataset), 'case')}."], scaffold.layers_for(data.profile, None, ["output"])
    yes = [layer for layer, metrics in layers.items() if metrics]
    return Upload(name, summary, False, examples, dict(columns.mapping), yes, data.profile.has_answers)


def write_spec(files: WorkspaceFiles, name: str, choices: Choices) -> tuple[str, GenerateRequest | None]:
    """Write the spec, and return its name. For documents, its cases are yet to be written by that request."""
    path, request = files.path(name), None
    spec_name = Path(files.unused(f"specs/{scaffold.spec_name(path)}.yaml")).stem
    retrieves = is_documents(path) and "rag" in choices.answered_yes
    answers = scaffold.Answers(spec_name, choices.answered_yes, _target(choices.system, retrieves=retrieves))
    if is_documents(path):
        if not choices.writer or not choices.system:
            raise invalid("", "Name a model that writes the cases, and the system that answers them.")
        if not choices.judge:
            raise invalid("", "Name a judge: the answers to questions on documents are free text.")
        draft = scaffold.from_documents(files.root, path, choices.judge, answers)
        output = files.path(f"specs/data/{spec_name}.jsonl")
        request = GenerateRequest(path, choices.cases, choices.writer, output, folder=files.root)
        with reading_workspace():
            Generation(request)  # refuses an unknown model while nothing is written yet
    else:
        draft = scaffold.from_data(files.root, path, choices.judge, choices.fields, answers)
    if any(file.suffix == ".py" for file in draft.files):
        raise invalid("", "The file has no answers.", "Choose their column, or name the system that gives them.")
    _create(files, draft)
    return f"specs/{spec_name}.yaml", request


def _target(system: str, *, retrieves: bool) -> str | None:
    fields = "output: answer" + ", contexts: contexts, retrieved_ids: sources" * retrieves
    if system.startswith(("http://", "https://")):
        return f'{{http: {{url: {dumps(system)}, body: {{question: "{{{{ input }}}}"}}, fields: {{{fields}}}}}}}'
    if retrieves:
        raise invalid("", "A model alone retrieves nothing.", "Give your system's address, or answer no.")
    return f'{{model: {dumps(system)}, prompt: "{{{{ input }}}}"}}' if system else None


def _create(files: WorkspaceFiles, draft: Draft) -> None:
    own = {*draft.files, files.root / SCHEMA_FILE}
    texts = {path: text for path, text in with_schema(draft, files.root).files.items() if path in own}
    create({files.path(path.relative_to(files.root).as_posix()): text for path, text in texts.items()})
