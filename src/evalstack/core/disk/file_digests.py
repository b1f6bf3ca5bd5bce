"""Hashes of files and folders. A file is read again only once it may have changed."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

_CLOCK_TICK_SECONDS = 2  # on the coarsest file systems, two edits this close can have one time


def file_digest(file: Path) -> bytes:
    """The SHA-256 of a file's content. Raises OSError where it cannot be read."""
    status = file.stat()
    if time.time() - status.st_ctime < _CLOCK_TICK_SECONDS:
        return _sha256(file)
    return _remembered(file, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def folder_digest(folder: Path) -> str:
    """A hash of the names and contents of all files below a folder, less the hidden ones."""
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts):
            digest.update(str(file.relative_to(folder)).encode() + file_digest(file))
    return digest.hexdigest()[:40]


@lru_cache(maxsize=100_000)
def _remembered(file: Path, *status: int) -> bytes:
    return _sha256(file)


def _sha256(file: Path) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()
