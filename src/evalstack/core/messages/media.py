"""The parts of a message that are not text: images, and other attachments."""

import mimetypes
from typing import Any

from evalstack.core.cases import as_text
from evalstack.core.messages.keys import first_text, plain_keys, snake_case
from evalstack.core.messages.model import Attachment, Image

_IMAGES = frozenset({"image", "image_url", "input_image", "output_image", "computer_screenshot"})
_OTHERS = frozenset(
    {"file", "input_file", "document", "audio", "input_audio", "output_audio", "video", "video_url", "media"}
    | {"inline_data", "file_data", "blob", "uri", "container_upload"}
)
_HOLDERS = ("image_url", "image", "inline_data", "file_data", "file", "source", "s3_location")


def media_in(raw: Any) -> Image | Attachment | None:
    """What a part shows, or None where it is not of such a kind."""
    part = plain_keys(raw)
    kind = snake_case(as_text(part.get("type"))) or min(part.keys() & (_IMAGES | _OTHERS), default="")
    if kind not in _IMAGES and kind not in _OTHERS:
        return None
    for holder in _HOLDERS:  # each provider nests the same few facts in its own way
        if isinstance(part.get(holder), dict):
            part = {**part, holder: None, **plain_keys(part[holder])}
    address = first_text(part, "url", "image_url", "file_uri", "uri", "path", "file_id")
    content = first_text(part, "data", "base64", "bytes", "image", "file_data", "content")
    source = content or address or ""
    media_type = first_text(part, "media_type", "mime_type", "content_type", "modality")
    if kind not in _IMAGES and not (media_type or _guessed_type(source)).startswith("image"):
        return Attachment(media_type or kind.removeprefix("input_").removeprefix("output_"))
    is_base64 = content and not {":", "."} & set(content[:300])
    return Image(f"data:{_image_type(media_type)};base64,{source}" if is_base64 else source, first_text(part, "detail"))


def _image_type(given: str | None) -> str:
    """An image's own bytes decide its type when it is read."""
    return given if given and "/" in given else "image/png"


def _guessed_type(source: str) -> str:
    return mimetypes.guess_type(source[:300])[0] or ""
