"""The process in which LiteLLM runs: requests in, its replies and failures out, as lines of JSON."""

import asyncio
import gc
import os
import re
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson

from evalstack.core.jsontext import encode
from evalstack.core.startup import heavy_import, own_this_process
from evalstack.models.limiter import FailureKind, kind_of_status, seconds_to_wait
from evalstack.models.litellm_client import LONGEST_LINE
from evalstack.models.provider_keys import NO_KEY

_given_environment = dict(os.environ)  # LiteLLM's import adds to it

own_this_process()
with heavy_import():
    import litellm
    import openai.resources.chat  # noqa: F401  else the first call would, while all others wait

_FATAL = re.compile(
    r"insufficient_quota|credit balance|api.?key (is )?(not valid|invalid|missing)|(invalid|incorrect|missing)\b.{0,20}"
    r"(api.?key|credentials)|api_key client option|provider not provided|model_not_found|(unknown|invalid) model"
    r"|model\b.{0,80}(not found|does not exist)|not a valid model",
    re.IGNORECASE,
)
# LiteLLM prepares each call in a thread. For these it only computes there, and one thread beats many that contend.
_NEVER_BLOCKING = ("openai/", "anthropic/", "hosted_vllm/", "gpt-", "claude-")
_END_TOKENS = 10
_OPENAI_KEY = "OPENAI_API_KEY"
_TOO_LONG = re.compile(r"context (length|window|size)|prompt is too long|too many (input )?tokens", re.IGNORECASE)
_UNREACHABLE = re.compile(r"cannot connect|connect call failed|connection refused|name or service", re.IGNORECASE)
_WRAPPING = re.compile(r"^((litellm\.)?\w*(Error|Exception|Timeout)( -|:) *)+")


def _with_openai_key(arguments: dict[str, Any]) -> dict[str, Any]:
    """The key is kept out of LiteLLM's sight, since it sends it to any compatible provider that has none."""
    if "api_key" in arguments or not (key := _given_environment.get(_OPENAI_KEY)):
        return arguments
    provider = litellm.get_llm_provider(arguments["model"], arguments.get("custom_llm_provider"))[1]
    return arguments | {"api_key": key} if provider in ("openai", "text-completion-openai") else arguments


async def chat(arguments: dict[str, Any]) -> dict[str, Any]:
    response = await litellm.acompletion(**_with_openai_key(arguments), max_retries=0)
    choice = response.choices[0]
    message, logprobs = choice.message, getattr(choice, "logprobs", None)
    calls = [{"name": call.function.name, "arguments": call.function.arguments} for call in message.tool_calls or ()]
    extras = {
        "reasoning": getattr(message, "reasoning_content", None),
        "refusal": (getattr(message, "provider_specific_fields", None) or {}).get("refusal"),
        "tool_calls": calls,
        "logprobs": logprobs and _tokens(logprobs if isinstance(logprobs, dict) else logprobs.model_dump()),
    }
    reply = {"content": message.content, "finish_reason": choice.finish_reason}
    return _outcome(response, reply | {name: value for name, value in extras.items() if value})


def _tokens(logprobs: dict[str, Any]) -> list[Any]:
    """Alternatives are kept only near either end, where a score stands: all of them would fill the store."""
    tokens = logprobs.get("content") or []
    ends = {*range(_END_TOKENS), *range(len(tokens) - _END_TOKENS, len(tokens))}

    def alternatives(token: dict[str, Any]) -> list[Any]:
        return [[other["token"], other["logprob"]] for other in token.get("top_logprobs") or ()]

    return [[token["token"], alternatives(token) if at in ends else []] for at, token in enumerate(tokens)]


async def embed(arguments: dict[str, Any]) -> dict[str, Any]:
    response = await litellm.aembedding(**_with_openai_key(arguments), max_retries=0)
    vectors = [item["embedding"] for item in sorted(response.data, key=lambda item: item["index"])]
    return _outcome(response, {"vectors": vectors})


def _outcome(response: Any, reply: dict[str, Any]) -> dict[str, Any]:
    usage = getattr(response, "usage", None)
    counted = bool(usage and usage.prompt_tokens)  # LiteLLM gives zeros where the provider gave no usage
    return {
        "reply": reply,
        "model_served": response.model,
        "input_tokens": usage.prompt_tokens if usage and counted else None,
        "output_tokens": usage.completion_tokens if usage and counted else None,
        "cost_usd": response._hidden_params.get("response_cost") if counted else None,
    }


def _failure(error: BaseException) -> dict[str, Any]:
    causes = [error]
    while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    headers = getattr(error, "litellm_response_headers", None) or {}
    timed_out = isinstance(error, litellm.Timeout | TimeoutError)
    kind, message = ("passing", "The request timed out.") if timed_out else _diagnosis(causes)
    return {
        "failure": kind,
        "message": message,
        "retry_after": seconds_to_wait({name.lower(): value for name, value in headers.items()}.get("retry-after")),
        "sent": not isinstance(error, litellm.UnsupportedParamsError),
        "cost_usd": None if timed_out else 0.0,  # a provider may bill what it finished after we left
    }


def _diagnosis(causes: list[BaseException]) -> tuple[FailureKind, str]:
    # For an error within a reply of status 200, LiteLLM raises a bare Exception and makes up the status 422.
    within = next((cause for cause in causes if type(cause) is Exception and hasattr(cause, "status_code")), None)
    error, status = within or causes[0], getattr(within or causes[0], "status_code", None)
    text = _WRAPPING.sub("", str(getattr(within, "message", error)).split("\nTraceback")[0]).strip()[:1000]
    message = text or type(error).__name__
    if (
        isinstance(error, litellm.ContextWindowExceededError)
        or status == 413
        or (status == 400 and _TOO_LONG.search(text))
    ):
        return "too_long", message
    if _FATAL.search(text) or "insufficient_quota" in str(getattr(error, "body", "")):
        return "fatal", message
    if any(_UNREACHABLE.search(str(cause)) for cause in causes):
        return "unreachable", message
    is_known = isinstance(status, int) and status >= 400 and not (within and status == 422)
    return kind_of_status(status or 0) if is_known else "passing", message


OPERATIONS = {"chat": chat, "embed": embed}


async def _answer(number: int, operation: str, arguments: dict[str, Any], writer: asyncio.StreamWriter) -> None:
    started = time.perf_counter()
    try:
        async with asyncio.timeout(arguments["timeout"] + 1):  # LiteLLM's own allows a reply that trickles for ever
            outcome = await OPERATIONS[operation](arguments)
    except Exception as error:
        outcome = _failure(error)
    outcome["latency_ms"] = round((time.perf_counter() - started) * 1000, 1)
    writer.write(encode([number, outcome]) + b"\n")


def _begin_run(environment: dict[str, str], folder: str) -> None:
    """Keys and addresses may have changed since the last run that this process served."""
    for name in _given_environment.keys() - environment.keys():
        os.environ.pop(name, None)
    os.environ.update(environment.items() - _given_environment.items())
    _given_environment.clear()
    _given_environment.update(environment)
    if environment.get(_OPENAI_KEY):
        os.environ[_OPENAI_KEY] = NO_KEY
    os.chdir(folder)
    litellm.in_memory_llm_clients_cache.flush_cache()


async def _serve(channel: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=channel, limit=LONGEST_LINE)

    loop, many_threads = asyncio.get_running_loop(), ThreadPoolExecutor(64)
    loop.set_default_executor(ThreadPoolExecutor(1))
    try:
        async with asyncio.TaskGroup() as requests:
            async for line in reader:
                number, operation, arguments = orjson.loads(line)
                if operation == "begin":
                    _begin_run(**arguments)
                    writer.write(encode([number, {}]) + b"\n")
                    continue
                if not arguments["model"].startswith(_NEVER_BLOCKING):
                    loop.set_default_executor(many_threads)
                requests.create_task(_answer(number, operation, arguments, writer))
            os._exit(0)  # the run has ended, and nobody waits for what is in flight
    finally:
        os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run to handle
    litellm.suppress_debug_info = True
    gc.set_threshold(50_000, 20, 100)
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
