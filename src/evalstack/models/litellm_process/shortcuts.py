"""Work that LiteLLM does for each call and that a run does not need. Leaving it out saves a quarter of its CPU time."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import litellm

T = TypeVar("T")

try:
    from litellm._internal_context import is_internal_call as _is_unlogged
except ImportError:  # it is private, and a release without it is only slower
    _is_unlogged = ContextVar("unused")

_WITHOUT_SDK = "EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER"
# Other variables of this prefix, such as the organisation to bill, and these arguments need OpenAI's SDK.
_PLAIN_VARIABLES = {"OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE"}
_SDK_ARGUMENTS = {"organization", "extra_headers", "extra_query", "custom_llm_provider"}
_CALLBACKS = {"callbacks", "success_callback", "failure_callback"}

_is_quick = ContextVar("is_quick", default=False)


class Preparer(ThreadPoolExecutor):
    """Where LiteLLM prepares a request. One that cannot block is prepared at once, sparing two changes of thread."""

    def submit(self, function: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        if not _is_quick.get():
            return super().submit(function, *arguments, **named)
        _is_quick.set(False)  # what follows, such as looking up a host, may block
        done = Future[T]()
        try:
            done.set_result(function(*arguments, **named))
        except Exception as error:
            done.set_exception(error)
        return done


def begin_run(environment: Mapping[str, str]) -> None:
    """LiteLLM can write OpenAI's format itself, for much less than OpenAI's SDK takes."""
    is_plain = {name for name in environment if name.startswith("OPENAI_")} <= _PLAIN_VARIABLES
    os.environ[_WITHOUT_SDK] = environment.get(_WITHOUT_SDK, str(is_plain))


def begin_chat(arguments: Mapping[str, Any], provider: str) -> None:
    """Choose the shortcuts that are safe for one request. Call it in the request's own task."""
    _is_unlogged.set(_CALLBACKS.isdisjoint(arguments))  # else it builds a record of the call, for no reader
    if provider == "openai" and _SDK_ARGUMENTS.isdisjoint(arguments) and "?" not in arguments.get("api_base", ""):
        _is_quick.set(True)
    else:  # the switch is the whole process's, so it stays off for the rest of the run
        os.environ[_WITHOUT_SDK] = "False"


def begin_batch_operation() -> None:
    """For its record of a finished batch, LiteLLM would download and price all the results once more."""
    _is_unlogged.set(True)


class _LateTokenizer:
    """LiteLLM loads a tokenizer for every chat, in a fifth of a second, although few providers need one."""

    def __getattr__(self, name: str) -> Any:
        if vars(litellm.main).get("encoding") is self:
            del litellm.main.encoding  # so that LiteLLM loads its own
        return getattr(litellm.main.encoding, name)


def _prepare_first_call() -> None:
    """Build now what the first call would, while all others wait for it. It starts no thread and sends nothing."""
    litellm.main.encoding = _LateTokenizer()
    with suppress(Exception):  # a release that has moved these is only slower
        from litellm.types.router import GenericLiteLLMParams, LiteLLM_Params

        GenericLiteLLMParams()
        LiteLLM_Params(model="gpt-4o")
        litellm.utils.ProviderConfigManager.get_provider_chat_config("gpt-4o", litellm.LlmProviders.OPENAI)
        litellm.completion_cost(litellm.ModelResponse(model="gpt-4o", usage={"prompt_tokens": 1}))
        import litellm.llms.github_copilot.per_user_auth as _  # noqa: F401


_prepare_first_call()
