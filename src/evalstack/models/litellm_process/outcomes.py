"""What LiteLLM returned or raised, as the plain data that its process sends back. Only that process imports this."""

import re
from contextlib import suppress
from textwrap import shorten
from typing import Any

import litellm
import orjson

from evalstack.core.messages.endings import is_ordinary
from evalstack.core.results.calls import ENDING, QUOTED_USD
from evalstack.core.results.outcomes import FailureKind, Outcome
from evalstack.models.litellm_process.native_endings import native_endings
from evalstack.models.providers.known_errors import diagnose, diagnose_connection, wait_asked_for

_END_TOKENS = 10
_LONGEST_MESSAGE = 600
_WRAPPING = re.compile(r"^((litellm\.)?\w*(Error|Exception|Timeout)( \w+Error)?( -|:) *|Error code: \d+ - )+")
_DEBUGGING = re.compile(r"\s*(Traceback \(most recent|,? Original Response:|\.? File an issue if).*", re.DOTALL)
_FROM_PARSING = (ValueError, LookupError, AttributeError, TypeError, AssertionError)
_TIMED_OUT: tuple[FailureKind, str] = "passing", "The request timed out."
_UNPARSABLE = "The reply is not in this provider's format. Check the model's prefix and its `api_base`."


def chat_outcome(response: Any) -> Outcome:
    """The outcome of a chat model's response."""
    choice = response.choices[0]
    message, logprobs = choice.message, getattr(choice, "logprobs", None)
    calls = [{"name": call.function.name, "arguments": call.function.arguments} for call in message.tool_calls or ()]
    extras = {
        "reasoning": getattr(message, "reasoning_content", None),
        "refusal": getattr(message, "refusal", None)
        or (getattr(message, "provider_specific_fields", None) or {}).get("refusal"),
        "tool_calls": calls,
        # A provider wants these back with the calls' results. Gemini's signed thoughts travel within the ids.
        "call_ids": [call.id for call in message.tool_calls or ()],
        "thinking_blocks": calls and getattr(message, "thinking_blocks", None),
        "logprobs": logprobs and _tokens(logprobs if isinstance(logprobs, dict) else logprobs.model_dump()),
        ENDING: _odd_ending(choice),
    }
    reply = {"content": message.content, "finish_reason": choice.finish_reason}
    outcome = _outcome(response, reply | {name: value for name, value in extras.items() if value})
    if quoted := outcome["cost_usd"]:
        outcome["reply"][QUOTED_USD] = quoted
    return outcome


def _odd_ending(choice: Any) -> str | None:
    """Any that LiteLLM took for a limit or a filter is dealt with as such."""
    if choice.finish_reason in ("length", "content_filter"):
        return None
    return next((ending for ending in native_endings(choice) if not is_ordinary(ending)), None)


def _tokens(logprobs: dict[str, Any]) -> list[Any]:
    """Alternatives are kept only near either end, where a score stands: all of them would fill the store."""
    tokens = logprobs.get("content") or []
    ends = {*range(_END_TOKENS), *range(len(tokens) - _END_TOKENS, len(tokens))}

    def alternatives(token: dict[str, Any]) -> list[Any]:
        return [[other["token"], other["logprob"]] for other in token.get("top_logprobs") or ()]

    return [[token["token"], alternatives(token) if at in ends else []] for at, token in enumerate(tokens)]


def embedding_outcome(response: Any) -> Outcome:
    """The outcome of an embedding model's response, with the vectors in the order of their texts."""
    vectors = [item["embedding"] for item in sorted(response.data, key=lambda item: item["index"])]
    return _outcome(response, {"vectors": vectors})


def _outcome(response: Any, reply: dict[str, Any]) -> Outcome:
    outcome: Outcome = {"reply": reply, "model_served": response.model}
    usage = getattr(response, "usage", None)
    if not (usage and usage.prompt_tokens):  # LiteLLM gives zeros where the provider gave no usage
        return outcome | {"input_tokens": None, "output_tokens": None, "cost_usd": None}
    # Some providers count reasoning only in the total. LiteLLM's cost then lacks it.
    written = usage.completion_tokens or 0
    billed: int = max(written, (usage.total_tokens or 0) - usage.prompt_tokens)
    cost: float | None = response._hidden_params.get("response_cost") if billed == written else None
    # LiteLLM gives 0 for many a model whose price it does not know.
    prompt_tokens: int = usage.prompt_tokens
    return outcome | {"input_tokens": prompt_tokens, "output_tokens": billed, "cost_usd": cost or None}


def failure_outcome(error: BaseException) -> Outcome:
    """The outcome of whatever LiteLLM raised: its kind, its message, and whether it may have been billed."""
    causes = [error]
    while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    body = f"{getattr(error, 'body', None) or ''} {_DEBUGGING.sub('', str(error))}"
    timed_out = isinstance(error, litellm.Timeout | TimeoutError)
    kind, message = _TIMED_OUT if timed_out else _diagnosis(causes, body)
    return {
        "failure": kind,
        "message": message,
        "retry_after": wait_asked_for(getattr(error, "litellm_response_headers", None) or {}, body),
        "sent": not isinstance(error, litellm.UnsupportedParamsError),
        # A provider may bill what it finished after we left, and what we could not read.
        "cost_usd": None if timed_out or message.startswith(_UNPARSABLE) else 0.0,
    }


def _diagnosis(causes: list[BaseException], body: str) -> tuple[FailureKind, str]:
    # For an error within a reply of status 200, LiteLLM raises a bare Exception and makes up the status 422.
    within = next((cause for cause in causes if type(cause) is Exception and hasattr(cause, "status_code")), None)
    error = within or causes[0]
    message = _one_line(str(getattr(within, "message", error))) or type(error).__name__
    if isinstance(parameter := getattr(error, "param", None), str) and parameter not in message:
        message += f" (parameter `{parameter}`)"
    if isinstance(error, litellm.ContextWindowExceededError):
        return "too_long", message
    answered = _status_answered(causes)
    if not (answered or within) and (found := diagnose_connection(_one_line(str(cause)) for cause in causes)):
        return found
    status = answered or getattr(error, "status_code", None)
    is_known = isinstance(status, int) and status >= 400 and not (within and status == 422)
    kind, explained = diagnose(status if is_known else None, message, body)
    if kind in ("passing", "refused") and not (answered or within) and _is_from_parsing(causes):
        return "passing", f"{_UNPARSABLE} LiteLLM says: {_shortened(message, 200)}"
    return kind, explained


def _status_answered(causes: list[BaseException]) -> int | None:
    """The status of the error that the server really sent. LiteLLM's own is at times a guess."""
    original = next((cause for cause in reversed(causes) if type(cause).__name__.endswith("HTTPStatusError")), None)
    return getattr(getattr(original, "response", None), "status_code", None)


def _is_from_parsing(causes: list[BaseException]) -> bool:
    return not isinstance(causes[0], litellm.UnsupportedParamsError) and any(
        isinstance(cause, _FROM_PARSING) for cause in causes
    )


def _one_line(text: str) -> str:
    """An error's own words: without LiteLLM's prefixes and tracebacks, or the JSON around them."""
    text = _DEBUGGING.sub("", _WRAPPING.sub("", text))
    with suppress(ValueError, LookupError, TypeError):
        error = orjson.loads(text)["error"]
        text = error if isinstance(error, str) else str(error["message"])
    return _shortened(text, _LONGEST_MESSAGE)


def _shortened(text: str, width: int) -> str:
    """By whole words, since half of a quoted key would not be known for a secret."""
    return shorten(text, width, placeholder=" ...", break_long_words=False, break_on_hyphens=False)
