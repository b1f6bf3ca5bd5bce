"""The process in which LiteLLM runs.

Its import takes over a second and each call takes 3 ms of CPU. In a process of its own both overlap the rest of the
run, and its output, its hooks and its changes to the environment stay out of the user's program.
"""

import asyncio
import itertools
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import orjson

from evalstack.core.errors import Halt
from evalstack.core.jsontext import encode

LONGEST_LINE = 2**30
_SETTINGS = {"LITELLM_MODE": "PRODUCTION", "LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "true"}
_ENDED = "The process that calls the models has ended. Run with --verbose to see why."


class _Process:
    """It exits when our end of the socket closes, and so at the latest with us."""

    def __init__(self, verbose: bool) -> None:
        self.socket, theirs = socket.socketpair()
        output = sys.__stderr__ if verbose else subprocess.DEVNULL
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", "evalstack.models.litellm_process.main", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | _SETTINGS | ({"LITELLM_LOG": "INFO"} if verbose else {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def end(self) -> None:
        self.child.kill()
        self.child.wait()
        self.socket.close()


# By owner and verbosity. A program's next run takes it over, and so pays for the import once.
_spare: dict[tuple[int, bool], _Process] = {}
_early_processes: list[_Process] = []


@contextmanager
def started_early(verbose: bool) -> Iterator[None]:
    """Begin the import before it is known to be needed. A run that finds all its work cached ends it."""
    _early_processes.append(_Process(verbose))
    try:
        yield
    finally:
        end_unused_early_import()


def end_unused_early_import() -> None:
    while _early_processes:
        _early_processes.pop().end()


class LiteLLMClient:
    def __init__(self, *, verbose: bool = False) -> None:
        self.verbose = verbose
        self._process: _Process | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._listener: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._unanswered: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = itertools.count()
        self._is_idle = False  # disconnected, with no reply still to come

    def start(self) -> _Process:
        """Begin the import, ahead of the first request."""
        if self._process is None and _early_processes:
            self._process = _early_processes.pop()
        elif self._process is None:
            spare = _spare.pop((os.getpid(), self.verbose), None)
            self._is_idle = spare is not None and spare.child.poll() is None
            self._process = spare if spare and self._is_idle else _Process(self.verbose)
        return self._process

    async def ready(self) -> None:
        """Wait for the import, so that a limiter paces requests as they leave and not as they queue."""
        async with self._connecting:
            if self._writer is None:
                channel, self._is_idle = self.start().socket.dup(), False
                reader, self._writer = await asyncio.open_connection(sock=channel, limit=LONGEST_LINE)
                self._listener = asyncio.create_task(self._listen(reader))
                await self.send("begin", {"environment": os.environ | _SETTINGS, "folder": os.getcwd()})  # noqa: PTH109

    async def send(self, operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if not self._writer or not self._listener or self._listener.done():
            raise Halt(_ENDED)
        number = next(self._numbers)
        self._unanswered[number] = asyncio.get_running_loop().create_future()
        self._writer.write(encode([number, operation, arguments]) + b"\n")
        return await self._unanswered[number]

    async def disconnect(self) -> None:
        if self._writer and self._listener:
            self._is_idle = self._listener.cancel() and not self._unanswered
            self._writer.transport.abort()

    def close(self) -> None:
        if self._process is None:
            return
        is_kept = self._is_idle and _spare.setdefault((os.getpid(), self.verbose), self._process) is self._process
        if not is_kept:
            self._process.end()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError, orjson.JSONDecodeError):
            async for line in reader:
                number, outcome = orjson.loads(line)
                if not (waiting := self._unanswered.pop(number)).done():
                    waiting.set_result(outcome)
        for waiting in self._unanswered.values():
            if not waiting.done():
                waiting.set_exception(Halt(_ENDED))
