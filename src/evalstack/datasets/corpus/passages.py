"""A folder of documents, or a file of a team's own chunks, read as passages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from evalstack.core import limits
from evalstack.core.cases import as_label, as_text, excerpt, is_blank
from evalstack.core.disk.files import shown
from evalstack.core.errors import InvalidInput, Problem, invalid, listed, suggest
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import without_surrogates
from evalstack.core.wording import count
from evalstack.datasets.columns import plain
from evalstack.datasets.corpus.file_text import READERS, read_file_text
from evalstack.datasets.readers.files import is_table, read_file
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source

PASSAGE_CHARACTERS = 1500
_PART_CHARACTERS = 50_000
_ID_COLUMNS = ("chunk_id", "id", "_id", "id_", "node_id", "passage_id", "doc_id", "document_id")
_TEXT_COLUMNS = ("text", "content", "page_content", "chunk", "chunk_text", "passage", "contents", "body")
_SOURCE_COLUMNS = ("source", "path", "file_path", "file", "file_name", "filename", "url", "doc_id", "document_id")
_KINDS_READ = "Markdown, text, HTML, PDF and DOCX are read."
_RECOGNISE = "If it is a scan, run text recognition (OCR) on it first."


class Passage(NamedTuple):
    """A piece of a document that is small enough to show a model."""

    id: str  # by which a retriever knows it: its chunk's id, or else its document's path
    source: str  # its document's path
    title: str
    text: str


@dataclass
class Corpus:
    """All passages, and whatever gave none."""

    passages: list[Passage] = field(default_factory=list)
    unread: list[Problem] = field(default_factory=list)

    @property
    def documents(self) -> int:
        return len({passage.source for passage in self.passages})


def is_documents(path: Path) -> bool:
    """Whether a path is one document, or a folder that may hold some."""
    return path.is_dir() or path.suffix.lower() in READERS


def read_corpus(path: Path, passage_characters: int = PASSAGE_CHARACTERS) -> Corpus:
    """Read a folder, one document, or a table of chunks. Raises InvalidInput where there is no text at all."""
    from semantic_text_splitter import MarkdownSplitter

    if not path.exists():
        siblings = [sibling.name for sibling in path.parent.glob("[!.]*")]
        raise invalid(shown(path), "There is no such folder or file.", suggest(path.name, siblings))
    corpus, splitter, characters = Corpus(), MarkdownSplitter(passage_characters), 0
    read = _chunks if is_table(path) and not path.is_dir() else _documents
    for whole in read(path, corpus.unread):
        if (characters := characters + len(whole.text)) > limits.CORPUS_CHARACTERS:
            what = f"The text is over the limit of {limits.CORPUS_CHARACTERS:,} characters."
            raise invalid(shown(path), what, "Name a part of it.")
        for part in _parts(without_surrogates(whole.text)):
            corpus.passages += [whole._replace(text=text) for text in splitter.chunks(part)]
    if not corpus.passages:
        nothing = Problem(
            shown(path), "There is no text here to write cases from.", "" if corpus.unread else _KINDS_READ
        )
        raise InvalidInput(*corpus.unread[: limits.PROBLEMS_SHOWN], nothing)
    return corpus


def unread_lines(unread: Sequence[Problem]) -> list[str]:
    """A line for each reason why something gave no text, with the places that it applies to."""
    places: dict[str, list[str]] = defaultdict(list)
    for problem in unread:
        places[f"{problem.what} {problem.fix}".strip()].append(problem.where)
    return [f"{listed(files)}: {why}" for why, files in places.items()]


def _parts(text: str) -> Iterator[str]:
    """A long text, cut where it hurts least. The splitter's time grows with the square of what it is given."""
    start = 0
    while len(text) - start > _PART_CHARACTERS:
        latest = start + _PART_CHARACTERS
        places = (text.rfind(mark, latest - _PART_CHARACTERS // 2, latest) for mark in ("\n\n#", "\n\n", "\n", " "))
        end = next((place for place in places if place > 0), latest)
        yield text[start:end]
        start = end
    yield text[start:]


def _documents(path: Path, unread: list[Problem]) -> Iterator[Passage]:
    """Each document whole."""
    for file in _files_in(path, unread) if path.is_dir() else [path]:
        if file.suffix.lower() not in READERS:
            unread.append(Problem(shown(file), "This kind of file is not read.", _KINDS_READ))
            continue
        try:
            read = read_file_text(file)
        except InvalidInput as error:
            unread += error.problems
            continue
        if not any(map(str.isalpha, read.text)):
            unread.append(Problem(shown(file), "It holds no text.", _RECOGNISE if read.pages_without_text else ""))
            continue
        if pages := read.pages_without_text:
            what = f"It has {count(len(pages), 'page')} with an image and no text: {listed(map(str, pages))}."
            unread.append(Problem(shown(file), what, _RECOGNISE))
        name = without_surrogates(file.relative_to(path if path.is_dir() else path.parent).as_posix())
        yield Passage(name, name, excerpt(read.title or Path(name).stem), read.text)


def _files_in(folder: Path, unread: list[Problem]) -> list[Path]:
    """In order of path, without hidden files and Word's locks."""

    def visit(inner: Path) -> Iterator[Path]:
        try:
            entries = sorted(entry for entry in inner.iterdir() if not entry.name.startswith((".", "~$", "__MACOSX")))
        except OSError as error:
            unread.append(Problem(shown(inner), f"The folder cannot be read: {error.strerror}."))
            return
        for entry in entries:
            if not entry.is_dir():
                yield entry
            elif entry.is_symlink() or len(entry.relative_to(folder).parts) > limits.NESTING:
                what = f"A link to a folder is not followed, nor are folders over {limits.NESTING} deep."
                unread.append(Problem(shown(entry), what))
            else:
                yield from visit(entry)

    files = list(islice(visit(folder), limits.CORPUS_FILES + 1))
    if len(files) > limits.CORPUS_FILES:
        what = f"The folder has more than the limit of {limits.CORPUS_FILES:,} files."
        raise invalid(shown(folder), what, "Name a part of it.")
    return files


def _chunks(path: Path, unread: list[Problem]) -> Iterator[Passage]:
    """Each row whole. One that names no document counts as part of the file itself."""
    seen: set[str] = set()
    for row in read_file(path, Source(path=path.name)):
        if isinstance(row, Problem):
            raise InvalidInput(row)
        if all(map(is_blank, row.values.values())):
            continue
        values = _by_plain_name(row)
        chunk_id, text = as_label(_required(row, values, _ID_COLUMNS)), as_text(_required(row, values, _TEXT_COLUMNS))
        if not chunk_id or chunk_id in seen:
            what = f"The id `{excerpt(chunk_id)}` is used again." if chunk_id else "The chunk has no id."
            raise invalid(row.where, what, "Give each chunk the id that your retriever returns for it.")
        seen.add(chunk_id)
        if not text.strip():
            unread.append(Problem(row.where, "The chunk holds no text."))
            continue
        source = next(filter(None, (as_label(values.get(name)) for name in _SOURCE_COLUMNS)), path.name)
        yield Passage(chunk_id, source, excerpt(as_text(values.get("title"))), text)


def _by_plain_name(row: Row) -> dict[str, Any]:
    """LangChain and LlamaIndex keep a chunk's source, and often its id, under `metadata`."""
    values = {plain(name): value for name, value in row.values.items()}
    metadata = structure(values.get("metadata"))
    return {plain(name): value for name, value in metadata.items()} | values if isinstance(metadata, dict) else values


def _required(row: Row, values: dict[str, Any], names: tuple[str, ...]) -> Any:
    if (name := next((name for name in names if name in values), None)) is None:
        fix = f"Chunks need the columns `id` and `text`. It has: {listed(row.values)}."
        raise invalid(row.where, f"There is no column `{'id' if names is _ID_COLUMNS else 'text'}`.", fix)
    return values[name]
