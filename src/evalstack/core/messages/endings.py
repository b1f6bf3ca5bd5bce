"""Why a reply ended. A provider reports many a failure only there, in a reply that otherwise looks like an answer."""

import re
from collections.abc import Collection
from typing import Any

from evalstack.core.cases import excerpt
from evalstack.core.errors import CaseError
from evalstack.core.messages.keys import Logged, first, plain_keys, snake_case

# The ordinary endings are few, and each provider keeps adding others. So a blank reply must have one of these.
_ORDINARY = re.compile(
    r"stop(_sequence)?|end_turn|eos(_token)?|(response\.)?completed?|tool_(calls?|use)|function_call"
    r"|(model_)?length|max_(output_)?tokens"
)
_BROKEN = re.compile(r"error|fail|malformed|insufficient|unexpected|too_many|abort|cancel|interrupt|timed?_?out")
_FILTERED = re.compile(r"filter|refusal|safety|prohibited|blocklist|recitation|guardrail")
_UNFINISHED = ("queued", "pending", "accepted", "in_progress", "processing", "running", "cancelled", "canceled")
_FILTER_MESSAGE = "The provider's content filter withheld the answer."


def is_ordinary(ending: str) -> bool:
    """Whether the model stopped by itself, or at a limit on tokens."""
    return bool(_ORDINARY.fullmatch(snake_case(ending)))


def is_broken(ending: str) -> bool:
    """Whether it names a failure, after which any text is only a part of the answer."""
    return bool(_BROKEN.search(snake_case(ending)))


def fault_of_ending(ending: str, *, is_empty: bool) -> str | None:
    """Why a reply that ended so is no answer, if it is none."""
    if is_broken(ending):
        return f"The reply ended with an error: `{excerpt(ending)}`."
    if not is_empty or not ending or is_ordinary(ending):
        return None
    is_filtered = _FILTERED.search(ending.lower())
    return _FILTER_MESSAGE if is_filtered else f"The reply has no answer, and ended with `{excerpt(ending)}`."


def refuse_bad_ending(value: Any, *, is_empty: bool, scored: Collection[str] = ()) -> None:
    """Raise CaseError where a reply says that it broke off, or gives a cause for having no answer."""
    if not isinstance(value, dict):
        return
    reply = plain_keys({key: value[key] for key in value if key not in scored})
    for ending in endings_of(reply):
        if fault := fault_of_ending(ending, is_empty=is_empty):
            raise CaseError(fault)
    if is_empty and first(plain_keys(reply.get("prompt_feedback")), "block_reason"):
        raise CaseError(_FILTER_MESSAGE)
    if is_empty or reply.get("object") == "response":
        status = reply.get("status")
        if isinstance(status, str) and (status.lower() in _UNFINISHED or is_broken(status)):
            raise CaseError(f"The reply is not a finished answer: its status is `{excerpt(status)}`.")


def endings_of(reply: Logged) -> list[str]:
    """Those that a reply gives for itself or for its first choice."""
    choices = first(reply, "choices", "candidates")
    choice = plain_keys(choices[0]) if isinstance(choices, list) and choices else {}
    endings = [
        "error" if choice.get("error") else None,
        choice.get("finish_reason"),  # its `stop_reason` is the text that vLLM stopped at
        plain_keys(choice.get("provider_specific_fields")).get("native_finish_reason"),  # LiteLLM's
        plain_keys(reply.get("incomplete_details")).get("reason"),
    ]
    for holder in (reply, plain_keys(reply.get("response_metadata"))):  # LangChain's
        endings += map(holder.get, ("finish_reason", "stop_reason", "done_reason"))
    return [ending for ending in endings if isinstance(ending, str)]
