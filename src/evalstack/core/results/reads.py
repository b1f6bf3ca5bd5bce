"""What a user's code took from outside its case, and whether that is still as it was."""

import os
import stat
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from evalstack.core.disk.file_digests import file_digest
from evalstack.core.secrecy.secrets import fingerprint

Kind: TypeAlias = Literal[
    "file",  # opened for reading
    "folder",  # listed
    "named",  # a file that is tested for, or that the source names: compiled code may read it with no `open` to see
    "variable",  # of the environment
    "live",  # a connection, a process or a pipe, which can change unseen
    "unseen",  # a module that ran before it could be watched
]


class Read(NamedTuple):
    """One thing that a user's code read, with the state in which it found it."""

    kind: Kind
    source: str  # an absolute path or a variable's name; for `live`, what the code did
    state: str = ""

    @property
    def is_checkable(self) -> bool:
        return self.kind not in ("live", "unseen")

    def has_changed(self) -> bool:
        return self.is_checkable and self.state != state_of(self.kind, self.source)


def state_of(kind: Kind, path: str) -> str:
    """A text that changes when the file, folder or variable does. Its absence is a state too."""
    if kind == "variable":
        return fingerprint(os.environ[path]) if path in os.environ else "absent"
    try:
        if kind == "named":  # it is not opened: closing a database's file would release this process's locks on it
            status = Path(path).stat()
            return "folder" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes at {status.st_mtime_ns}"
        if kind == "folder":
            names = sorted(os.fsencode(entry.name) for entry in Path(path).iterdir() if entry.name != "__pycache__")
            return sha256(b"/".join(names)).hexdigest()[:32]
        return file_digest(Path(path)).hex()[:32] if Path(path).is_file() else "absent"
    except (OSError, ValueError):
        return "absent"
