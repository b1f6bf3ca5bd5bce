"""The user's files, with errors that name them."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from evalstack.core.disk.unsaved import unsaved_text
from evalstack.core.errors import InvalidInput, Problem, invalid, suggest

ENCODING = "utf-8-sig"
_DEVICES = Path("/dev")  # a link there, such as `stdout`, may lead to a plain file


def shown(path: Path) -> str:
    """A path as the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read this file within the block into an error that names it and says what to do."""
    try:
        yield
    except FileNotFoundError:
        siblings = [file.name for file in path.parent.glob(f"*{path.suffix}")]
        raise invalid(shown(path), "There is no such file.", suggest(path.name, siblings)) from None
    except OSError as error:
        raise invalid(shown(path), f"The file cannot be read: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        fix = "Save it as UTF-8 (in Excel: CSV UTF-8)."
        raise invalid(shown(path), "The file is not in the UTF-8 encoding.", fix) from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for writing so that it appears whole or not at all. A failure leaves an earlier one as it was.

    A pipe or a device, such as /dev/stdout, is written to as it is.
    """
    with _writing(path), _opened(path) as file:
        yield file


@contextmanager
def superseding(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for a report that the block has yet to make. An earlier one goes at once, lest it be taken for it.

    A path that cannot be written is refused before the block, whose own failures are not blamed on the file.
    """
    with ExitStack() as held:
        with _writing(path):
            file = held.enter_context(_opened(path))
            if not _is_stream(path):
                path.unlink(missing_ok=True)
        yield (content := BytesIO())
        with _writing(path), held.pop_all():
            file.write(content.getvalue())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise invalid(shown(path), f"The file cannot be written: {error.strerror or error}.") from None


def _opened(path: Path) -> AbstractContextManager[IO[bytes]]:
    if path.is_dir():
        raise invalid(shown(path), "This is a folder.", "Name a file.")
    return path.open("ab") if _is_stream(path) else _draft_for(path)


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or (path.parent == _DEVICES and path.exists())


@contextmanager
def _draft_for(path: Path) -> Iterator[IO[bytes]]:
    """A hidden file that takes the place and the permissions of `path` if the block ends well."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            with suppress(OSError):  # the file is new, or its file system has no permissions
                draft.chmod(path.stat().st_mode)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_existing(paths: Iterable[Path]) -> None:
    """Raise InvalidInput for each of these files that exists."""
    if taken := [path for path in paths if path.exists()]:
        what = "This file exists, and nothing was written."
        raise InvalidInput(*(Problem(shown(path), what, "Move it away first.") for path in taken))


def create(files: Mapping[Path, str]) -> None:
    """Write new files: all of them or, where one exists already, none."""
    refuse_existing(files)
    for path, text in files.items():
        with replacing(path) as file:
            file.write(text.encode())


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file. One that is larger than the limit is refused unread."""
    if (text := unsaved_text(path)) is not None:
        return text
    with reading(path):
        if path.stat().st_size > max_bytes:
            raise invalid(shown(path), f"The file is larger than the limit of {max_bytes // 10**6} MB.")
        return path.read_text(ENCODING)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[IO[str] | None]:
    """Hold a file's lock during the block. It yields None where the lock is taken and `wait` is off."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield None
        else:
            yield file
