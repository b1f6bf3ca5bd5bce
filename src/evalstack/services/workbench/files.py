"""The files that the workbench may write, and writing them without losing a change made elsewhere."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from difflib import unified_diff
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Self

from evalstack.core import limits
from evalstack.core.disk.files import ENCODING, reading, replacing
from evalstack.core.errors import EvalstackError, invalid, listed
from evalstack.core.versions import digest
from evalstack.datasets.corpus.passages import is_documents
from evalstack.datasets.readers.files import is_table
from evalstack.specs.workspace import Workspace

Kind = Literal["specs", "flows", "judges", "models", "prompts"]

_AREAS = ("specs", "flows", "registry", "data")
_DATA = "specs/data"
_YAML = (".yaml", ".yml")
_FOLDERS: dict[Kind, tuple[str, tuple[str, ...]]] = {
    "specs": ("specs", _YAML),
    "judges": ("registry/judges", _YAML),
    "prompts": ("registry/prompts", (".j2", ".jinja", ".md", ".txt")),
    "models": ("registry/models", _YAML),
    "flows": ("flows", _YAML),
}
_LONGEST_NAME = 200  # bytes: a file system's limit, less what a half-written file adds
_writing = threading.Lock()


class ChangedOnDisk(EvalstackError):
    """A save was refused, because the file is no longer as the editor found it."""

    def __init__(self, found: "EditedFile") -> None:
        super().__init__(f"{found.name} was changed on disk after you opened it, so your text was not saved.")
        self.found = found


@dataclass(frozen=True)
class EditedFile:
    """A file as an editor starts from it."""

    name: str  # within the workspace
    kind: Kind
    text: str
    version: str  # of its bytes; empty where it does not exist yet
    source: Path  # what a spec reads today: the file itself, or the built-in one that it would replace

    def changes_to(self, text: str) -> str:
        """What saving this text would change, as a diff."""
        return "\n".join(list(unified_diff(self.text.splitlines(), text.splitlines(), lineterm="", n=2))[2:])


@dataclass(frozen=True)
class WorkspaceFiles:
    """A workspace's specs, flows, registry and data. Every write of the workbench gets its path here."""

    root: Path

    @classmethod
    def here(cls) -> Self:
        return cls(Workspace.around(Path.cwd()).root.resolve())

    def path(self, name: str) -> Path:
        """Raises InvalidInput for a name that leads anywhere else, by `..` or by a symbolic link."""
        parts = PurePosixPath(name).parts
        is_plain = name.isprintable() and all(part[0] != "." and len(part.encode()) <= _LONGEST_NAME for part in parts)
        if len(parts) < 2 or parts[0] not in _AREAS or not is_plain:
            raise invalid(name, f"The workbench keeps to {listed(f'{area}/' for area in _AREAS)}.")
        path = self.root.joinpath(*parts)
        with reading(path):
            if any(self.root.joinpath(*parts[:depth]).is_symlink() for depth in range(1, len(parts) + 1)):
                raise invalid(name, "The workbench follows no symbolic link.", "Edit that file where it lies.")
        return path

    def name_of(self, path: Path) -> str | None:
        """The name under which the editor opens a file, if it does."""
        path = path.resolve()
        name = path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else ""
        return name if _kind_of(name) and path.is_file() else None

    def names(self, kind: Kind) -> list[str]:
        found = (path.relative_to(self.root) for path in sorted((self.root / _FOLDERS[kind][0]).rglob("*")))
        return [name for path in found if self.name_of(self.root / path) == (name := path.as_posix())]

    def shared(self, kind: Kind) -> dict[str, str]:
        """By its name in a spec, the file for each judge, prompt or model. A built-in one's is yet to be made."""
        found = Workspace(self.root).shared(kind)
        return {name: f"{_FOLDERS[kind][0]}/{name}{path.suffix}" for name, path in found.items()}

    def open(self, name: str) -> EditedFile:
        path = self.path(name)
        if not (kind := _kind_of(name)):
            raise invalid(name, "The editor opens specs, flows, judges, models and prompts.")
        source = path
        if kind in ("judges", "prompts") and not path.exists():
            source = Workspace(self.root).shared(kind).get(path.stem, path) if len(name.split("/")) == 3 else path
        with reading(source):
            if source.exists() and source.stat().st_size > limits.SPEC_BYTES:
                raise invalid(name, f"The file is larger than the limit of {limits.SPEC_BYTES // 10**6} MB.")
            content = source.read_bytes() if source.exists() else b""
            return EditedFile(name, kind, content.decode(ENCODING), digest(content).hex() * path.exists(), source)

    def save(self, name: str, text: str, version: str) -> EditedFile:
        """Raises ChangedOnDisk unless the file still has that version. Its line endings and permissions stay."""
        if len(text.encode()) > limits.SPEC_BYTES:
            raise invalid(name, f"The text is larger than the limit of {limits.SPEC_BYTES // 10**6} MB.")
        with _writing:
            if (found := self.open(name)).version != version:
                raise ChangedOnDisk(found)
            path, ending = self.path(name), "\r\n" if "\r\n" in found.text else "\n"
            with replacing(path) as file:
                file.write(re.sub(r"\r?\n", ending, text).encode())
            return self.open(name)

    def unused(self, name: str) -> str:
        """The name itself, or else the first with a number that nothing has."""
        given = PurePosixPath(name)
        stem, dot, endings = given.name.partition(".")
        names = (str(given.with_name(f"{stem}{f'-{n}' * (n > 1)}{dot}{endings}")) for n in count(1))
        return next(each for each in names if not self.path(each).exists())

    @contextmanager
    def uploading(self, file_name: str, folder: str, *, is_one_of_several: bool) -> Iterator[tuple[IO[bytes], str]]:
        """A new file to write an upload to, and what a spec is made from: it, or its folder. A failure leaves none."""
        path = self.path(f"{_DATA}/{file_name}")
        has_cases = is_table(path) and not is_one_of_several
        if "/" in file_name or not (has_cases or (is_documents(path) and not path.is_dir())):
            fix = "Upload one file of cases (CSV, XLSX, JSON, Parquet), or documents (text, Markdown, HTML, PDF, DOCX)."
            raise invalid(file_name, "This file cannot be uploaded.", fix)
        with ExitStack() as on_failure:
            if has_cases:
                folder = _DATA
            elif folder:
                folder = f"{_DATA}/{PurePosixPath(folder).name}"
            else:
                folder = self._reserve(f"{_DATA}/documents", Path.mkdir)
                on_failure.callback(self.path(folder).rmdir)
            name = self._reserve(f"{folder}/{file_name}", partial(Path.touch, exist_ok=False))
            on_failure.callback(self.path(name).unlink)
            with replacing(self.path(name)) as file:
                yield file, name if has_cases else folder
            on_failure.pop_all()

    def _reserve(self, name: str, create: Callable[[Path], None]) -> str:
        """An unused name, taken at once so that an upload that is under way beside this one gets another."""
        with reading(parent := self.path(name).parent):
            parent.mkdir(parents=True, exist_ok=True)
            while True:
                with suppress(FileExistsError):
                    create(self.path(free := self.unused(name)))
                    return free


def _kind_of(name: str) -> Kind | None:
    if name.startswith(f"{_DATA}/") or "/." in name:
        return None
    fitting = (kind for kind, (at, endings) in _FOLDERS.items() if name.startswith(f"{at}/") and name.endswith(endings))
    return next(fitting, None)
