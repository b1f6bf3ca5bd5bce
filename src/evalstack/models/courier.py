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
from evalstack.core.jsontext import encode

LONGEST_LINE = 2**30
_SETTINGS = {"LITELLM_MODE": "PRODUCTION", "LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "true"}
_ENDED = "The process that calls the models has ended. Run with --verbose to see why."


class Courier:
    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose = verbose
        self._process: subprocess.Popen[bytes] | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._listener: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = itertools.count()

    def start(self) -> None:
        """Begin the import, ahead of the first request."""
        if self._process:
            return
        self._socket, theirs = socket.socketpair()
        output = sys.__stderr__ if self._verbose else subprocess.DEVNULL
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "evalstack.models.provider", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | _SETTINGS | ({"LITELLM_LOG": "INFO"} if self._verbose else {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    async def send(self, operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
        writer = self._writer or await self._connect()
        if self._listener and self._listener.done():
            raise Halt(_ENDED)
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        writer.write(encode([number, operation, arguments]) + b"\n")
        try:
            return await self._waiting[number]
        finally:
            del self._waiting[number]

    async def disconnect(self) -> None:
        if self._writer and self._listener:
            self._listener.cancel()
            self._writer.transport.abort()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._socket.close()

    async def _connect(self) -> asyncio.StreamWriter:
        async with self._connecting:
            if not self._writer:
                self.start()
                reader, writer = await asyncio.open_connection(sock=self._socket, limit=LONGEST_LINE)
                with suppress(OSError):
                    await reader.readline()  # sent once LiteLLM is imported
                self._writer, self._listener = writer, asyncio.create_task(self._listen(reader))
            return self._writer

    async def ready(self) -> None:
        """Wait for the import, so that a limiter paces requests as they leave and not as they queue."""
        if not self._writer:
            await self._connect()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError, orjson.JSONDecodeError):
            async for line in reader:
                number, outcome = orjson.loads(line)
                if (waiting := self._waiting.get(number)) and not waiting.done():
                    waiting.set_result(outcome)
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_exception(Halt(_ENDED))
