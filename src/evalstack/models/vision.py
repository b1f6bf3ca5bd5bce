"""Which models can see, and how many tokens an image costs them.

The figures are those of the providers' guides to vision. LiteLLM has them too, but `check` does not import it.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from evalstack.core.images import ImageName, ImageSource, sendable
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import Chat
from evalstack.core.messages.image_parts import images_in, with_data
from evalstack.models import catalog
from evalstack.models.model import CHARACTERS_PER_TOKEN, Model


def can_see(model: Model) -> bool:
    """Whether a model may be sent images. A model that LiteLLM's list lacks is tried."""
    if model.is_local_judge:
        return False
    listed = catalog.entry(model.model)
    return model.vision or not listed or bool(listed.get("supports_vision"))


def image_tokens(model: Model, image: ImageName, detail: str | None = None) -> int:
    """How many tokens an image costs this model."""
    count = next(count for pattern, count in _COUNTS if re.search(pattern, model.model.lower()))
    scale = min(1, 512 / max(image.width, image.height)) if detail == "low" and "gpt" in model.model else 1
    return count(image.width * scale, image.height * scale)


def size_as_text(model: Model, request: Any, messages: Chat) -> int:
    """The bytes of a request, with each image as a text of as many tokens. Raises BadImage for one not to be sent."""
    size = len(encode(request))
    for image in images_in(messages):
        size += CHARACTERS_PER_TOKEN * image_tokens(model, sendable(image.source), image.detail) - len(image.source)
    return size


def with_images(request: dict[str, Any], images: ImageSource) -> dict[str, Any]:
    """A request as it goes out, with each image in place of its name."""
    messages = request.get("messages", [])
    return request | {"messages": with_data(messages, images)} if images_in(messages) else request


def _tiles(base: int, each: int, width: float, height: float) -> int:
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + each * math.ceil(max(1, int(width * scale)) / 512) * math.ceil(max(1, int(height * scale)) / 512)


def _patches(side: int, most: int, each: float, width: float, height: float) -> int:
    return math.ceil(each * min(most, math.ceil(width / side) * math.ceil(height / side)))


def _gemini_tiles(width: float, height: float) -> int:
    side = min(768, max(256, min(width, height) / 1.5))
    return 258 if max(width, height) <= 384 else 258 * math.ceil(width / side) * math.ceil(height / side)


_COUNTS: tuple[tuple[str, Callable[[float, float], int]], ...] = (
    (r"gpt-4o-mini", partial(_tiles, 2833, 5667)),
    (r"gpt-4\.1-(mini|nano)|o4-mini|gpt-5-(mini|nano)", partial(_patches, 32, 4096, 1.62)),
    (r"gpt-4", partial(_tiles, 85, 170)),
    (r"(^|/)o\d", partial(_tiles, 75, 150)),
    (r"gpt-5(\.1)?($|-)", partial(_tiles, 70, 140)),
    (r"gpt-5\.[2-4]", partial(_patches, 32, 2500, 1.2)),
    (r"gpt-\d", partial(_patches, 32, 10_000, 1.2)),
    (r"claude-(3|\w+-4(-[0-6])?(?!-?\d\b))", partial(_patches, 28, 1568, 1)),
    (r"gemini-[12]", _gemini_tiles),
    (r"gemini", lambda width, height: 1120),
    (r"", partial(_patches, 28, 4784, 1)),  # newer Claude models count so, and many open ones about so
)
