"""A user's metric with all that it has read, which decides whether its scores may be reused."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from evalstack.core.results.reads import Read
from evalstack.tasks.watching.audit_hooks import ModuleReads, on_behalf_of, watch, watched
from evalstack.tasks.watching.clock import reads_the_clock

_FILE_NAME = re.compile(r"[\w./-][\w ./-]{0,200}\.[A-Za-z]\w{0,11}")
_FOLDER_NAME = re.compile(r"(?=.*/)(?=.*\w)[\w./-][\w ./=-]{0,200}")  # without a slash, it may be any word
# These connect, start processes or read files in compiled code, which raises no audit event.
_LIVE_LIBRARIES = frozenset(
    {"psycopg", "psycopg2", "sqlalchemy", "pyodbc", "pymssql", "MySQLdb", "mariadb", "oracledb", "duckdb", "connectorx"}
    | {"grpc", "pycurl", "curl_cffi", "zmq", "confluent_kafka", "uvloop", "multiprocessing", "loky"}
    | {"polars", "pyarrow", "h5py", "lmdb", "dbm", "shelve", "faiss", "onnxruntime", "cv2", "fasttext"}
)


@dataclass(frozen=True)
class WatchedCode:
    """The modules of a user's metric, through which all that they have read is found."""

    root: Path
    names: Sequence[str]  # under which its modules are watched, the metric's own first
    at_import: Sequence[ModuleReads]  # a later import of these modules gets other notes

    @classmethod
    def of(cls, root: Path, names: Sequence[str]) -> "WatchedCode":
        return cls(root, names, [watch(name) for name in names])

    @classmethod
    def unseen(cls, name: str) -> "WatchedCode":
        """Code of which it is not known what it reads, so that nothing of it is reused."""
        reads = ModuleReads()
        reads.add("unseen", name)
        return cls(Path.cwd(), [], [reads])

    @classmethod
    def together(cls, several: Sequence["WatchedCode"]) -> "WatchedCode | None":
        """What any of them has read, as for the tools of one target."""
        names = [name for each in several for name in each.names]
        return cls(several[0].root, names, [notes for each in several for notes in each.at_import]) if several else None

    @property
    def place(self) -> str:
        """From another workspace or working folder, the same code opens other files."""
        return f"{self.root.absolute()}{os.pathsep}{Path.cwd()}"

    @contextmanager
    def scoring(self) -> Iterator[None]:
        for notes in self.at_import:
            notes.has_scored = True
        with on_behalf_of(self.at_import[0]):
            yield

    def note_named_files(self, given: Iterable[Mapping[str, object]]) -> None:
        """Note the files that options and cases name. Compiled code, such as lxml's, reads them unseen."""
        values = (value for each in given for value in each.values())
        items = (item for value in values for item in (value if isinstance(value, list) else [value]))
        names = {str(item) for item in items if isinstance(item, str | Path) and _FILE_NAME.fullmatch(str(item))}
        paths = (str((folder / name).absolute()) for name in names for folder in (Path(), self.root))
        for path in filter(os.path.isfile, paths):
            self.at_import[0].add("named", path)

    def reads(self) -> set[Read]:
        """With those of code that shares a module from outside the workspace, which may keep what it has read."""
        own = {*self.at_import, *map(watch, self.names)}
        modules = {key for notes in own for key in list(notes.reads) if key[0] == "file" and key[1].endswith(".py")}
        sharing = (notes for notes in list(watched.values()) if any(key in notes.reads for key in modules))
        return {read for notes in own.union(sharing) for read in notes.all()}


def note_source(notes: ModuleReads, source: bytes, folders: Iterable[Path]) -> None:
    """Note what only the source shows: the variables and files in `folders` that it names, and what is live."""
    note_clock(notes, source)
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(text)) if _FILE_NAME.fullmatch(text) and not text.endswith(".py"):
                for folder in folders:
                    notes.add("named", str((folder / text).absolute()))
            case ast.Constant(value=str(text)) if _FOLDER_NAME.fullmatch(text):
                for path in filter(os.path.isdir, ((folder / text).absolute() for folder in folders)):
                    notes.add_folder(str(path))
            case ast.Constant(value=str(text)) if text.isidentifier():
                notes.spelled_out.add(text)
            case ast.alias(name=str(name)) | ast.ImportFrom(module=str(name)):
                if (library := name.partition(".")[0]) in _LIVE_LIBRARIES:
                    notes.add("live", f"imported {library}")


def note_clock(notes: ModuleReads, source: bytes) -> None:
    """Note that a source asks for the date, which is another in each run."""
    with suppress(SyntaxError, ValueError):  # that is for its import to report
        if reads_the_clock(ast.parse(source)):
            notes.add("live", "read the clock")


def was_seen_loading(module: Path) -> bool:
    """Whether a module's file was read while it was being watched."""
    return any(("file", str(module)) in notes.reads for notes in list(watched.values()))


def may_hold_old_data(names: Iterable[str]) -> bool:
    """Whether watched modules must be imported again, to drop what they have kept of a file or a service."""
    every = [watched[name] for name in names if name in watched]
    if any(read.has_changed() for notes in every for read in notes.own()):
        return True
    is_programs_own = any(read.kind == "unseen" for notes in every for read in notes.own())  # it may have set them up
    return not is_programs_own and any(
        notes.has_scored and read.kind == "live" for notes in every for read in notes.all()
    )


def start_anew(names: Iterable[str]) -> set[Path]:
    """Begin new notes for modules that will be imported again. Returns the modules that they loaded by a name."""
    loaded = set()
    for name in watched.keys() & set(names):
        loaded |= {Path(read.source) for read in watched[name].own() if read.source.endswith(".py")}
        watched[name] = watched[name].for_next_import()
    return loaded
