"""A store for one of many workers, which together must not take all of a server's connections."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from sqlalchemy import Connection

from evalstack.registry.connection.store import Store


class Permit(Protocol):
    """A semaphore."""

    def __enter__(self) -> object: ...

    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...

    def __hash__(self) -> int: ...


class RationedStore(Store):
    """It is connected only while it has `permit`, which all workers share. It serves one thread."""

    def __init__(self, url: str, permit: Permit) -> None:
        super().__init__(url)
        self._permit, self._has_turn = permit, False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep the permit, and so one connection, for several statements."""
        if self._has_turn:
            yield
            return
        with self._permit:
            self._has_turn = True
            try:
                yield
            finally:
                self._has_turn = False
                self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.turn(), super().reading() as connection:
            yield connection
