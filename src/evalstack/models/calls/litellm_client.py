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
from contextlib import suppress
from typing import Any

import orjson

from evalstack.core.errors import Halt
from evalstack.core.json_values.jsontext import encode
from evalstack.core.results.outcomes import Outcome
from evalstack.launcher import control
from evalstack.launcher.client import launch
from evalstack.launcher.identity import Identity, Program, is_enabled

LONGEST_LINE = 2**30
_SETTINGS = {"LITELLM_MODE": "PRODUCTION", "LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "true"}
_ENDED = "The process that calls the models has ended. Run with --verbose to see why."

_PROGRAM = Program("evalstack.models.litellm_process.main", ("LITELLM_",))


def start_litellm_launcher() -> None:
    """Have LiteLLM imported for later runs, unless that is done or launchers are off."""
    if is_enabled():
        control.start(Identity(_PROGRAM, os.environ | _SETTINGS))


class _Process:
    """A launcher's fork, or else a new process. It exits when our end of the socket closes, at the latest with us."""

    def __init__(self, verbose: bool) -> None:
        self.socket, theirs = socket.socketpair()
        environment = os.environ | _SETTINGS | ({"LITELLM_LOG": "INFO"} if verbose else {})
        with theirs, open(os.devnull, "r+b") as nothing:  # noqa: PTH123
            channel, output = theirs.fileno(), 2 if verbose else nothing.fileno()
            arguments = [_PROGRAM.module, str(channel)]
            descriptors = {0: nothing.fileno(), 1: output, 2: output, channel: channel}
            fork = (
                launch(Identity(_PROGRAM, environment), arguments, environment, descriptors) if is_enabled() else None
            )
            self.child = fork or subprocess.Popen(
                [sys.executable, "-P", "-m", *arguments],
                pass_fds=[channel],
                env=environment,
                stdin=nothing,
                stdout=output,
                stderr=output,
            )

    def end(self) -> None:
        self.child.kill()
        self.child.wait()
        self.socket.close()
        if isinstance(self.child, subprocess.Popen):
            start_litellm_launcher()


class LiteLLMClient:
    """Starts LiteLLM's process, sends it requests and matches its replies to them."""

    def __init__(self, *, verbose: bool = False) -> None:
        self.verbose = verbose
        self._process: _Process | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._listener: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._unanswered: dict[int, asyncio.Future[Outcome]] = {}
        self._numbers = itertools.count()

    def start(self) -> _Process:
        """Begin the import, ahead of the first request."""
        self._process = self._process or _Process(self.verbose)
        return self._process

    async def ready(self) -> None:
        """Wait for the import, so that a limiter paces requests as they leave and not as they queue."""
        async with self._connecting:
            if self._writer is None:
                channel = self.start().socket.dup()
                reader, self._writer = await asyncio.open_connection(sock=channel, limit=LONGEST_LINE)
                self._listener = asyncio.create_task(self._listen(reader))
                await self.send("begin", {"environment": os.environ | _SETTINGS, "folder": os.getcwd()})  # noqa: PTH109

    async def send(self, operation: str, arguments: dict[str, Any]) -> Outcome:
        if not self._writer or not self._listener or self._listener.done():
            raise Halt(_ENDED)
        number = next(self._numbers)
        self._unanswered[number] = asyncio.get_running_loop().create_future()
        self._writer.write(encode([number, operation, arguments]) + b"\n")
        return await self._unanswered[number]

    async def disconnect(self) -> None:
        if self._writer and self._listener:
            self._listener.cancel()
            self._writer.transport.abort()

    def close(self) -> None:
        if self._process:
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
