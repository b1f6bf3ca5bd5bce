"""What a system answered, whatever that came wrapped in. Recorded outputs and all targets' go through `unwrapped`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from evalstack.core.cases import SAID_BESIDE_CALLS, Fields, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.messages.endings import refuse_bad_ending
from evalstack.core.messages.made_calls import with_further_calls, with_logged_calls
from evalstack.core.messages.model import Message, ToolCall
from evalstack.core.messages.reading import read_messages
from evalstack.core.messages.turns import question_of
from evalstack.core.messages.wrappers import items_of_reply, refuse_failed_reply, wrapped_items
from evalstack.core.thoughts import answers_without_thoughts, without_thoughts

_SIGN_OF_A_REPLY = re.compile(r"""["'](?:choices|candidates|role|object|done|error|promptFeedback)["']""")


class Answer(NamedTuple):
    """What was said to the user, and the calls that led to it."""

    text: str
    calls: Sequence[ToolCall]
    asides: Sequence[str]  # what else it said on the way


def answer_in(value: Any, case: Fields) -> Answer | None:
    """The answer within a list of parts, a provider's whole reply or messages. None for a value that wraps nothing.

    Raises CaseError where a wrapper holds no answer to the case's question, or cannot be read.
    """
    if isinstance(value, str):  # a model may be asked to write parts or messages, and so only a whole reply counts
        value = structure(value) if value[:1] == "{" and _SIGN_OF_A_REPLY.search(value) else None
        items = items_of_reply(value) if isinstance(value, dict) else None
    else:
        items = wrapped_items(value)
    if items is None:
        return None
    answer = last_answer(read_messages(items), case, is_one_reply=len(items) == 1)
    is_empty = not (answer.text.strip() or answer.calls)
    refuse_failed_reply(value, is_empty=is_empty)
    last = value[-1] if isinstance(value, list) else items[-1] if items else None  # it may tell its own ending
    refuse_bad_ending(last, is_empty=is_empty)
    if not items:
        raise CaseError("The reply holds no answer.")
    return answer


def last_answer(log: list[Message], case: Fields, *, is_one_reply: bool = False) -> Answer:
    """The assistant's last message, or all the text of one reply, which a server's tools may have interrupted."""
    own = _last_answered_turn(log, case)
    said = [message for message in own if message.role == "assistant"]
    closing = list(takewhile(lambda message: message.role == "assistant", reversed(own))) or said[-1:]
    spoken = said if is_one_reply else [message for message in closing if message.text][:1]
    # Providers cut a text into parts within a sentence, as at each citation.
    text = "".join(part for message in spoken for part in message.parts if isinstance(part, str))
    calls = [call for message in said for call in message.calls]
    if not (text or calls) and any(message.parts for message in closing):
        raise CaseError("The answer is an image, sound or a file, with no text to score.")
    asides = (without_thoughts(message.text) for message in said if calls and message not in spoken)
    return Answer(without_thoughts(text), calls, list(filter(None, asides)))


def bare_answer(value: Any, case: Fields) -> Any:
    """A value as it is scored where it stands for an answer. Raises as `answer_in` does."""
    return without_thoughts(value) if (answer := answer_in(value, case)) is None else answer.text


def unwrapped(fields: Fields, case: Fields, *, is_recorded: bool = False) -> Fields:
    """Fields whose `output` is the answer alone, with its wrapper's calls among `tool_calls`. Raises as `answer_in`."""
    if (answer := answer_in(fields.get("output"), case)) is None:
        return fields
    bare = {**fields, "output": answer.text}
    if not answer.calls:
        return bare
    bare["tool_calls"] = with_further_calls(fields.get("tool_calls"), answer.calls)
    if answer.asides:
        bare[SAID_BESIDE_CALLS] = answer.asides
    return with_logged_calls(bare, case, is_recorded=is_recorded)


def with_bare_answers(fields: Fields) -> Fields:
    """A case or a target's output as it is scored and shown: its answers are without wrappers and thoughts.

    What cannot be unwrapped stays as it is, for `bare_answer` to refuse where it is about to be scored.
    """
    if may_be_wrapped(fields.get("output")):
        with suppress(CaseError):
            fields = unwrapped(fields, fields, is_recorded=True)
    if may_be_wrapped(reference := fields.get("reference")) and not _holds_several_messages(reference):
        with suppress(CaseError):
            if (answer := answer_in(reference, {})) and not answer.calls and not is_blank(answer.text):
                fields = {**fields, "reference": answer.text}
    return answers_without_thoughts(fields)


def may_be_wrapped(value: Any) -> bool:
    """A quick test, for code that meets every case."""
    return value[:1] == "{" if isinstance(value, str) else isinstance(value, list | dict)


def _holds_several_messages(reference: Any) -> bool:
    """Cut down to its last answer, an expected dialogue would let all its other turns differ."""
    return sum("role" in item for item in wrapped_items(reference) or () if isinstance(item, dict)) > 1


def _last_answered_turn(log: list[Message], case: Fields) -> list[Message]:
    """The system's part of it. A log may go on to the user's closing words, but may not end with the question."""
    roles = [message.role for message in log]
    end = max((at + 1 for at, role in enumerate(roles) if role in ("assistant", "tool")), default=0)
    left = [message.text for message in log[end:] if message.role == "user"]
    if (log and "assistant" not in roles) or (left and (asked := question_of(case)) and any(asked in t for t in left)):
        raise CaseError("The messages hold no answer to the user's question.")
    start = max((at + 1 for at, role in enumerate(roles[:end]) if role == "user"), default=0)
    return log[start:end]
