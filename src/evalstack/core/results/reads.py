"""What a user's code took from outside its case, and whether that is still as it was."""

import os
import stat
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from evalstack.core.disk.file_digests import file_digest
from evalstack.core.secrecy.secrets import fingerprint

Kind: TypeAlias = Literal[
    "file",  # opened for reading
    "folder",  # listed
    "named",  # a file that is tested for, or that the source names: compiled code may read it with no `open` to see
    "tree",  # a folder that is tested for or named, any file of which compiled code may read
    "link",  # a symbolic link that the code follows by itself, so that only the target is seen to be opened
    "variable",  # of the environment
    "live",  # a connection, a process, a pipe or the clock, which can change unseen
    "unseen",  # a module that ran before it could be watched
]

A_FOLDER = "a folder"  # the state of a `named` one
_MOST_FILES = 20_000  # in a tree, since each is looked at in every run
_TOO_LARGE = "too many files to check"


class Read(NamedTuple):
    """One thing that a user's code read, with the state in which it found it."""

    kind: Kind
    source: str  # an absolute path or a variable's name; for `live`, what the code did
    state: str = ""

    @property
    def is_checkable(self) -> bool:
        return self.kind not in ("live", "unseen")

    def has_changed(self) -> bool:
        return self.is_checkable and (self.state == _TOO_LARGE or self.state != state_of(self.kind, self.source))


def state_of(kind: Kind, path: str) -> str:
    """A text that changes when the file, folder or variable does. Its absence is a state too."""
    if kind == "variable":
        return fingerprint(os.environ[path]) if path in os.environ else "absent"
    try:
        if kind == "named":
            return _stamp(path)
        if kind == "link":
            return fingerprint(str(Path(path).readlink()))
        if kind == "tree":
            files = sorted(islice(_files_below(path, set()), _MOST_FILES + 1))
            if len(files) > _MOST_FILES:
                return _TOO_LARGE
            return sha256(ascii([(file, state_of("named", file)) for file in files]).encode()).hexdigest()[:32]
        if kind == "folder":
            names = sorted(os.fsencode(entry.name) for entry in Path(path).iterdir() if entry.name != "__pycache__")
            return sha256(b"/".join(names)).hexdigest()[:32]
        return file_digest(Path(path)).hex()[:32] if Path(path).is_file() else "absent"
    except (OSError, ValueError):
        return "absent"


def _stamp(path: str) -> str:
    """It is not opened: closing a database's file would release this process's locks on it."""
    status = Path(path).stat()
    return A_FOLDER if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes at {status.st_mtime_ns}"


def _files_below(folder: str, entered: set[Path]) -> Iterator[str]:
    """Without code, which versions cover, and hidden files, which are locks, caches and the store."""
    if (real := Path(folder).resolve()) in entered:  # a link may lead back
        return
    entered.add(real)
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__pycache__"]
    for entry in sorted(shown, key=lambda entry: entry.name):
        if not entry.name.endswith(".py"):
            yield entry.path
        if entry.is_dir() and os.access(entry, os.R_OK):
            yield from _files_below(entry.path, entered)
