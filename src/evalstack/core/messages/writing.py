"""Messages written out: for a provider, for a log, or as text for a judge or a person."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeAlias

from evalstack.core.cases import as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.messages.model import Attachment, Image, Message, Part, ToolCall
from evalstack.core.messages.reading import messages_to_show

Chat: TypeAlias = list[dict[str, Any]]  # OpenAI's chat form, which LiteLLM turns into each provider's

_NO_RESULT = "(no result was logged)"


def as_chat(messages: Sequence[Message]) -> Chat:
    """A request that the strictest provider takes. Raises CaseError for an attachment that is no image.

    Each call has an id of nine letters and digits (Mistral's rule) that no other has (Anthropic's), an object as its
    arguments, and one result straight after it (OpenAI's). Only the user shows images, and no message is empty.
    """
    refuse_attachments(messages)
    results: dict[int, list[Message]] = {id(call): [] for message in messages for call in message.calls}
    for message in messages:
        results.get(id(message.answers), []).append(message)
    ids = (f"call{number:05}" for number in count(1))
    chat: Chat = []
    for message in messages:
        if message.role == "assistant":
            chat += _assistants_turn(message, [(next(ids), call, results[id(call)]) for call in message.calls])
        elif message.role == "tool" and id(message.answers) not in results:
            chat.append({"role": "user", "content": content_of(["A tool returned:", *message.parts])})
        elif message.role == "system" and message.images:
            chat += [{"role": "system", "content": message.text}] if message.text.strip() else []
            chat += _shown("The instructions come with:", message.images)
        elif message.role != "tool" and (message.text.strip() or message.images):
            chat.append({"role": message.role, "content": content_of(message.parts), **_speaker(message)})
    return chat


def refuse_attachments(messages: Iterable[Message]) -> None:
    """Raise CaseError where a message holds anything but text and images."""
    for part in (part for message in messages for part in message.parts if isinstance(part, Attachment)):
        raise CaseError(
            f"The conversation has an attachment ({part.kind}), and only text and images can be sent to a model. "
            "Put its text in its place."
        )


def _assistants_turn(message: Message, calls: list[tuple[str, ToolCall, list[Message]]]) -> Iterator[dict[str, Any]]:
    made = [_call(call_id, _name(call.name), dumps(_as_object(call))) for call_id, call, _ in calls]
    if made or message.text.strip():
        said = {"role": "assistant", "content": message.text if message.text.strip() else None, **_speaker(message)}
        yield said | ({"tool_calls": made} if made else {})
    for call_id, _, results in calls:
        texts = [f"Error: {result.text}" if result.failed else result.text for result in results]
        content = ("\n".join(texts).strip() or "(no text)") if results else _NO_RESULT
        yield {"role": "tool", "tool_call_id": call_id, "content": content}
    yield from _shown("The assistant showed:", message.images)
    for _, call, results in calls:
        yield from _shown(f"{call.name} returned:", [image for result in results for image in result.images])


def _shown(caption: str, images: list[Image]) -> Chat:
    return [{"role": "user", "content": content_of([caption, *images])}] if images else []


def _as_object(call: ToolCall) -> dict[str, Any]:
    if call.arguments is None:
        return {}
    return call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}


def _name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def _speaker(message: Message) -> dict[str, str]:
    return {"name": _name(message.name)} if message.name else {}


def _call(call_id: str | None, name: str, arguments: str | None) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def content_of(parts: Sequence[Part]) -> str | list[dict[str, Any]]:
    """Plain text where there is nothing else, which every provider takes."""
    if all(isinstance(part, str) for part in parts):
        return "\n".join(map(str, parts))
    return [written_part(part) for part in parts if not isinstance(part, str) or part.strip()]


def written_part(part: Part) -> dict[str, Any]:
    """One part of a message in OpenAI's chat form."""
    match part:
        case Image(source, detail):
            return {"type": "image_url", "image_url": {"url": source} | ({"detail": detail} if detail else {})}
        case Attachment(kind):
            return {"type": "file", "media_type": kind}
    return {"type": "text", "text": part}


def as_log(messages: Iterable[Message]) -> Chat:
    """Messages as a case's `messages` holds them. Unlike `as_chat` it mends nothing, so they read back the same."""
    return [{key: value for key, value in _logged(message).items() if value is not None} for message in messages]


def _logged(message: Message) -> dict[str, Any]:
    answers = message.answers
    calls = [_call(call.id, call.name, _logged_arguments(call)) for call in message.calls]
    return {
        "role": message.role,
        "content": content_of(message.parts),
        "name": answers.name if answers and not answers.id else message.name,
        "tool_calls": calls or None,
        "tool_call_id": answers.id if answers else None,
        "is_error": message.failed or None,
    }


def _logged_arguments(call: ToolCall) -> str | None:
    if call.arguments is None:
        return None
    return as_text(call.arguments) if call.broken else dumps(call.arguments)


def as_transcript(messages: Iterable[Message]) -> str:
    """One line for each turn and call. Images are numbered in the order in which they come."""
    lines, numbers = [], count(1)
    for message in messages:
        speaker = f"result of {message.answers.name}" if message.answers else message.role
        text = "\n".join(_in_words(part, numbers) for part in message.parts)
        if text or not message.calls:
            lines.append(f"[{speaker}{', an error' if message.failed else ''}] {text}")
        lines += [f"[{speaker} calls] {call}" for call in message.calls]
    return "\n".join(lines)


def _in_words(part: Part, numbers: Iterator[int]) -> str:
    match part:
        case Image():
            return f"(image {next(numbers)})"
        case Attachment(kind):
            return f"(attachment: {kind})"
    return part


def shown_content(sent: Any) -> str:
    """One message of a stored request, for a person: its text, the names of its images, and its calls."""
    messages = messages_to_show([sent])
    said = (excerpt(part.source) if isinstance(part, Image) else part for each in messages for part in each.parts)
    calls = (f"calls {call}" for message in messages for call in message.calls)
    return "\n".join(map(str, [*said, *calls]))


def transcript(log: Any) -> str:
    """A log for a person to read, also where it is of no known form. A judge is given `as_transcript`."""
    return as_transcript(messages_to_show(log))
