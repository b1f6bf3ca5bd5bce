"""Reading a workspace as an editor has it: with text that is not saved, and without acting on what is half typed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

HELD_BACK = "This is not checked while you type"
READ_ALL_DATA = "read all of this large data set"

_texts = ContextVar[Mapping[Path, str] | None]("unsaved_texts", default=None)
_is_typing = ContextVar("is_typing", default=False)
_is_sketching = ContextVar("is_sketching", default=False)


@contextmanager
def unsaved(texts: Mapping[Path, str], *, is_typing: bool = False) -> Iterator[None]:
    """Within the block, these files are read as if they held these texts."""
    with_texts = _texts.set({path.resolve(): text for path, text in texts.items()})
    with_typing = _is_typing.set(is_typing)
    try:
        yield
    finally:
        _texts.reset(with_texts)
        _is_typing.reset(with_typing)


def unsaved_text(path: Path) -> str | None:
    """The text that stands for this file just now, if any."""
    texts = _texts.get()
    return texts.get(path.resolve()) if texts else None


@contextmanager
def sketching() -> Iterator[None]:
    """Within the block, the user's functions are known by their source alone. That serves a forecast, and no check."""
    before = _is_sketching.set(True)
    try:
        yield
    finally:
        _is_sketching.reset(before)


def is_typing() -> bool:
    return _is_typing.get()


def is_sketching() -> bool:
    return _is_sketching.get()


def refuse_while_typing(action: str) -> None:
    """Raise ValueError in place of an action that only a person's request may cause."""
    if _is_typing.get():
        raise ValueError(f"{HELD_BACK}, since that would {action}.")
