"""What a metric makes of each call, so that a page can show the steps behind a score."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from evalstack.core.cases import Fields


class Mark(NamedTuple):
    """A metric's word on a call that was made, one that was expected, or a pair. Calls are given by their index."""

    made: int | None
    expected: int | None
    words: str
    tone: Literal["right", "wrong", "neutral"]


@runtime_checkable
class MarksCalls(Protocol):
    """A metric that can tell which calls its score rests on. It marks one wrong just where the score is under 1."""

    def marks(self, case: Fields) -> Iterator[Mark]: ...
