"""The text of one Markdown, plain, HTML, PDF or Word file."""

import re
import threading
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

from evalstack.core import limits
from evalstack.core.disk.files import read_text, reading, shown
from evalstack.core.errors import InvalidInput, describe, invalid

_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*?\n---\n", re.DOTALL)
_TITLE = re.compile(r"""^(?:# +|title: *["']?)(.+?)["']?$""", re.MULTILINE)
_TITLE_WITHIN = 1000  # characters from the start
_MOST_UNENDED_TAGS = 1000  # Python's parser searches the rest of the file for the end of each
_NOT_CONTENT = "script, style, template, noscript, svg, nav, title, body > footer, [hidden]"
_HEADINGS = {f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)}
_PARAGRAPHS = ("p", "div", "section", "article", "header", "footer", "blockquote", "pre", "table", "ul", "ol", "dl")
_BREAKS = dict.fromkeys(_PARAGRAPHS, "\n\n") | dict.fromkeys(("br", "tr", "li", "dt", "dd", "summary"), "\n")
_BLOCKS = {*_BREAKS, *_HEADINGS} - {"br"}
_CELLS = ("td", "th")
_PDFIUM = threading.Lock()  # it must not be entered by two threads at once


@dataclass(frozen=True)
class FileText:
    """What a file says."""

    text: str
    title: str = ""
    pages_without_text: list[int] = field(default_factory=list)  # those that hold an image instead


def _plain(path: Path) -> FileText:
    return FileText(read_text(path, limits.DOCUMENT_TEXT_BYTES))


def _markdown(path: Path) -> FileText:
    text = _plain(path).text
    return FileText(_FRONT_MATTER.sub("", text), _title_in(text))


def _title_in(markdown: str) -> str:
    return found[1].strip() if (found := _TITLE.search(markdown[:_TITLE_WITHIN])) else ""


def _html_file(path: Path) -> FileText:
    if path.stat().st_size > limits.DOCUMENT_TEXT_BYTES:
        raise _too_large(path, limits.DOCUMENT_TEXT_BYTES)
    markup = path.read_bytes()
    if markup.rpartition(b">")[2].count(b"<") > _MOST_UNENDED_TAGS:
        raise invalid(shown(path), f"It is damaged: over {_MOST_UNENDED_TAGS:,} `<` follow its last `>`.")
    return _html(markup)


def _html(markup: str | bytes) -> FileText:
    """The visible text, with a line for each block and row. Headings get Markdown's marks, where passages divide."""
    from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
    from bs4.element import NavigableString

    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        page = BeautifulSoup(markup, "html.parser")
    title = " ".join(page.title.get_text().split()) if page.title else ""
    for tag in reversed(page.select(_NOT_CONTENT)):  # inner ones first, or nested ones would be walked again and again
        tag.clear()
    preformatted = {id(tag) for tag in page.select("pre")}  # and, as they are reached, all within them
    in_cells = {id(tag) for tag in page.select("td > p, th > p")}  # as Word writes every cell
    parts: list[str] = []
    for node in page.descendants:
        if id(node.parent) in preformatted:
            preformatted.add(id(node))
        before = node.previous_sibling
        if isinstance(before, Tag) and before.name in _BLOCKS:
            is_next_row = isinstance(node, Tag) and node.name == "tr"  # it starts its own line
            parts.append(" " if id(before) in in_cells or is_next_row else "\n")
        if isinstance(node, Tag) and node.name in _CELLS:
            parts.append(" | ")
        elif isinstance(node, Tag) and id(node) not in in_cells:
            parts.append(_HEADINGS.get(node.name) or _BREAKS.get(node.name, ""))
        elif type(node) is NavigableString:  # its subclasses are comments and declarations
            parts.append(node if id(node) in preformatted else re.sub(r"\s+", " ", node))
    lines = (line.rstrip().removeprefix(" ") for line in "".join(parts).split("\n"))
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    return FileText(text, title or _title_in(text))


def _word(path: Path) -> FileText:
    import mammoth

    with ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".rels")))
    if unpacked > limits.DOCUMENT_TEXT_BYTES:
        raise _too_large(path, limits.DOCUMENT_TEXT_BYTES, "unpacked text")
    with path.open("rb") as file:
        return _html(mammoth.convert_to_html(file, convert_image=lambda image: []).value)


def _pdf(path: Path) -> FileText:
    from pypdfium2 import PdfDocument
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    texts, scanned = [], []
    with _PDFIUM, closing(PdfDocument(path)) as document:
        if len(document) > limits.DOCUMENT_PAGES:
            raise invalid(shown(path), f"It has more than the limit of {limits.DOCUMENT_PAGES:,} pages.")
        for number, page in enumerate(document, 1):
            with closing(page):
                texts.append(page.get_textpage().get_text_range())
                if not any(map(str.isalpha, texts[-1])) and any(page.get_objects([FPDF_PAGEOBJ_IMAGE])):
                    scanned.append(number)
    # PDFium puts U+FFFE where a word was divided at the end of a line.
    return FileText("\n\n".join(texts).replace("\r\n", "\n").replace("\ufffe", ""), pages_without_text=scanned)


READERS: dict[str, Callable[[Path], FileText]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm"), _html_file),
    ".pdf": _pdf,
    ".docx": _word,
}


def read_file_text(path: Path) -> FileText:
    """The text of a file whose ending is in READERS. Raises InvalidInput for one that cannot be read."""
    with reading(path):
        if path.stat().st_size > limits.DOCUMENT_BYTES:
            raise _too_large(path, limits.DOCUMENT_BYTES)
        try:
            return READERS[path.suffix.lower()](path)
        except (InvalidInput, OSError, UnicodeDecodeError, ImportError):
            raise
        except Exception as error:  # each library has its own ways to fail on a damaged file
            what = f"It is damaged, locked by a password, or not a {path.suffix.lower()} file ({describe(error)})."
            raise invalid(shown(path), what) from None


def _too_large(path: Path, limit: int, part: str = "file") -> InvalidInput:
    return invalid(shown(path), f"The {part} is larger than the limit of {limit // 10**6} MB.", "Divide it.")
