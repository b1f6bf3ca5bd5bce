"""The images within a log, a request or a case: found, added, or exchanged for their names and back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from evalstack.core.cases import Fields, as_list, as_text
from evalstack.core.images import ImageName, ImageSource, as_data_url, names_in
from evalstack.core.messages.keys import snake_case
from evalstack.core.messages.media import media_in
from evalstack.core.messages.model import Image, Message, Part
from evalstack.core.messages.writing import Chat, written_part

_ARGUMENTS = frozenset({"arguments", "args", "input"})
_BARE_BASE64 = frozenset({"data", "base64", "bytes", "images"})  # under other keys, providers want a data URL


def images_of(case: Fields, shown: Sequence[Message] = ()) -> list[Image]:
    """A case's images: those of the messages, in order, and then the others of its `images`."""
    inline = [image for message in shown for image in message.images]
    seen = {image.source for image in inline}
    return [*inline, *(Image(source) for source in map(as_text, as_list(case.get("images"))) if source not in seen)]


def images_in(chat: Chat) -> list[Image]:
    """The images in a request."""
    lists = (message["content"] for message in chat if isinstance(message.get("content"), list))
    return [media for parts in lists for part in parts if isinstance(media := media_in(part), Image)]


def with_parts(chat: Chat, parts: Sequence[Part]) -> Chat:
    """The request with these parts before the text of its last user message, where providers advise images."""
    if not parts:
        return chat
    added = list(map(written_part, parts))
    at = next((at for at in reversed(range(len(chat))) if chat[at]["role"] == "user"), None)
    if at is None:
        return [*chat, {"role": "user", "content": added}]
    content = chat[at]["content"]
    own = content if isinstance(content, list) else [written_part(content)] if content.strip() else []
    return [*chat[:at], chat[at] | {"content": [*added, *own]}, *chat[at + 1 :]]


def with_sources(log: Any, change: Callable[[str], str]) -> Any:
    """A log in its own form, with the source of each image changed."""
    if isinstance(log, list):
        return [with_sources(item, change) for item in log]
    if not isinstance(log, dict):
        return log
    if isinstance(image := media_in(log), Image):
        spellings = {image.source, image.source.partition(";base64,")[2]} - {""}
        source = change(image.source)
        return log if source == image.source else _with_texts(log, lambda _, old: source if old in spellings else old)
    changed = {key: item if key in _ARGUMENTS else with_sources(item, change) for key, item in log.items()}
    if "role" in log and isinstance(log.get("images"), list):  # Ollama's
        parts = [with_sources({"image": item}, change)["image"] for item in log["images"]]
        return changed | {"images": parts}
    return changed


def with_image_data(case: Fields, images: ImageSource) -> Fields:
    """A case for the user's own code or service, which gets each image itself in place of its name."""
    held = [field for field in ("images", "messages") if field in case and names_in(case[field])]
    return {**case, **{field: with_data(case[field], images) for field in held}} if held else case


def with_data(log: Any, images: ImageSource) -> Any:
    """Each name is replaced in the form that its key calls for."""
    return _with_texts(log, partial(_data_of, images))


def _data_of(images: ImageSource, key: str, text: str) -> str:
    if (name := ImageName.parse(text)) is None or key in ("content", "text"):
        return text
    url = as_data_url(name, images)
    return url.partition(",")[2] if snake_case(key) in _BARE_BASE64 else url


def _with_texts(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_texts(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change, key) for item in value]
    return change(key, value) if isinstance(value, str) else value
