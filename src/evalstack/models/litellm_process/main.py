"""The process in which LiteLLM runs: requests in, its replies and failures out, as lines of JSON."""

import asyncio
import gc
import os
import signal
import socket
import sys
import time
from functools import cache
from typing import Any

import orjson

from evalstack.core.json_values.jsontext import encode
from evalstack.core.process.startup import heavy_import, own_this_process
from evalstack.core.results.outcomes import Outcome
from evalstack.models.calls.litellm_client import LONGEST_LINE
from evalstack.models.providers.keys import NO_KEY
from evalstack.models.providers.table import provider_named

_given_environment = dict(os.environ)  # LiteLLM's import adds to it

own_this_process()
with heavy_import():
    import litellm
    import openai.resources.chat  # noqa: F401  else the first call would, while all others wait

    from evalstack.models.litellm_process import native_endings, shortcuts
    from evalstack.models.litellm_process.outcomes import chat_outcome, embedding_outcome, failure_outcome

_OPENAI_KEY = "OPENAI_API_KEY"


def _with_openai_key(arguments: dict[str, Any]) -> dict[str, Any]:
    """The key is kept out of LiteLLM's sight, since it sends it to any compatible provider that has none."""
    if "api_key" in arguments or not (key := _given_environment.get(_OPENAI_KEY)):
        return arguments
    provider = litellm.get_llm_provider(arguments["model"], arguments.get("custom_llm_provider"))[1]
    return arguments | {"api_key": key} if provider in ("openai", "text-completion-openai") else arguments


async def _chat(arguments: dict[str, Any]) -> Outcome:
    shortcuts.begin_chat(arguments, _provider_of(arguments["model"]))
    native_endings.begin_chat()
    return chat_outcome(await litellm.acompletion(**_with_openai_key(arguments), max_retries=0))


async def _embed(arguments: dict[str, Any]) -> Outcome:
    return embedding_outcome(await litellm.aembedding(**_with_openai_key(arguments), max_retries=0))


async def _batch(arguments: dict[str, Any]) -> Outcome:
    from evalstack.models.litellm_process.batch_operations import perform

    return await perform(**_with_openai_key(arguments))


_OPERATIONS = {"chat": _chat, "embed": _embed, "batch": _batch}


async def _answer(number: int, operation: str, arguments: dict[str, Any], writer: asyncio.StreamWriter) -> None:
    started = time.perf_counter()
    try:
        async with asyncio.timeout(arguments["timeout"] + 1):  # LiteLLM's own allows a reply that trickles for ever
            outcome = await _OPERATIONS[operation](arguments)
    except Exception as error:
        outcome = failure_outcome(error)
    outcome["latency_ms"] = round((time.perf_counter() - started) * 1000, 1)
    outcome["cpu_seconds"] = time.process_time()
    writer.write(encode([number, outcome]) + b"\n")


def _begin_run(environment: dict[str, str], folder: str) -> None:
    """Keys and addresses may have changed since LiteLLM was imported."""
    for name in _given_environment.keys() - environment.keys():
        os.environ.pop(name, None)
    os.environ.update(environment.items() - _given_environment.items())
    _given_environment.clear()
    _given_environment.update(environment)
    if environment.get(_OPENAI_KEY):
        os.environ[_OPENAI_KEY] = NO_KEY
    shortcuts.begin_run(environment)
    os.chdir(folder)
    litellm.in_memory_llm_clients_cache.flush_cache()


@cache
def _provider_of(model: str) -> str:
    prefix, slash, _ = model.partition("/")
    return prefix if slash else str(litellm.model_cost.get(model, {}).get("litellm_provider", ""))


async def _serve(channel: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=channel, limit=LONGEST_LINE)

    loop, many_threads = asyncio.get_running_loop(), shortcuts.Preparer(64)
    loop.set_default_executor(shortcuts.Preparer(1))
    try:
        async with asyncio.TaskGroup() as requests:
            async for line in reader:
                number, operation, arguments = orjson.loads(line)
                if operation == "begin":
                    _begin_run(**arguments)
                    writer.write(encode([number, {}]) + b"\n")
                    continue
                if provider_named(_provider_of(arguments["model"])).may_block:
                    loop.set_default_executor(many_threads)
                requests.create_task(_answer(number, operation, arguments, writer))
            os._exit(0)  # the run has ended, and nobody waits for what is in flight
    finally:
        os._exit(1)


def preload() -> None:
    """In a launcher, also import what the first call would."""
    import anyio._backends._asyncio  # noqa: F401


def main() -> int:
    """Serve the run at the other end of the socket whose descriptor is the first argument."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run to handle
    litellm.suppress_debug_info = True
    gc.set_threshold(50_000, 20, 100)
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
    return 0


if __name__ == "__main__":
    main()
