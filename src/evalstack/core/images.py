"""An image's bytes are kept once, under a name made from them. Cases, cache keys and requests hold only that name."""

import base64
import re
import warnings
from hashlib import sha256
from io import BytesIO
from typing import Any, NamedTuple, Protocol, Self

from evalstack.core import limits
from evalstack.core.cases import excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.jsontext import encode

NAME_START = "image:"
_NAME = re.compile(rf"{NAME_START}([0-9a-f]{{32}})-(\d{{1,9}})x(\d{{1,9}})\.(png|jpeg|gif|webp)")
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")  # those that providers take


class BadImage(CaseError):
    """What was given as an image is none, or may not be read."""


class ImageName(NamedTuple):
    """An image's name, written as `image:<hash>-640x480.png` so that a request can be priced without the bytes."""

    hash: str
    width: int
    height: int
    format: str

    def __str__(self) -> str:
        return f"{NAME_START}{self.hash}-{self.width}x{self.height}.{self.format}"

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _NAME.fullmatch(text)
        return cls(found[1], int(found[2]), int(found[3]), found[4]) if found else None


class ImageSource(Protocol):
    """Where images are found by their names."""

    def content_of(self, name: str) -> bytes | None:
        """The bytes of an image, or None where they are not kept."""


def name_of(content: bytes) -> ImageName:
    """The name under which an image is kept. Raises BadImage unless it is a whole image within the limits."""
    from PIL import Image

    check_size(len(content))
    too_large = BadImage(f"It is over the limit of {limits.IMAGE_PIXELS:,} pixels. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(BytesIO(content), formats=_FORMATS) as image:
            (width, height), kind = image.size, (image.format or "").lower().replace("mpo", "jpeg")
            if width * height > limits.IMAGE_PIXELS:
                raise too_large
            if kind == "png":
                image.verify()  # its checksums show damage, without the time that decoding takes
            else:
                image.draft(None, (1, 1))
                image.load()
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError):
        raise BadImage("It is not a whole PNG, JPEG, GIF or WebP image.") from None
    return ImageName(sha256(content).hexdigest()[:32], width, height, kind)


def check_size(size: int) -> None:
    """Raise BadImage where an image of this many bytes is over the limit."""
    if size > limits.IMAGE_BYTES:
        raise BadImage(f"It is over the limit of {limits.IMAGE_BYTES // 10**6} MB. Scale it down.")


def from_data_url(url: str) -> bytes:
    """The bytes in a data URL. Raises BadImage where it is not in base64."""
    head, _, encoded = url.partition(",")
    try:
        if head.endswith(";base64"):
            return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        pass
    raise BadImage("It is not a data URL in base64, or was cut short.")


def as_data_url(name: ImageName, images: ImageSource) -> str:
    """A kept image as a data URL. Raises BadImage where it is no longer kept."""
    if (content := images.content_of(str(name))) is None:
        raise BadImage(f"The store no longer has {name}. Run the spec on its data again.")
    return f"data:{name.media_type};base64,{base64.b64encode(content).decode()}"


def sendable(source: str) -> ImageName:
    """The name of an image that may go to a model. Raises BadImage for a path or an address, which would be fetched."""
    if name := ImageName.parse(source):
        return name
    try:
        if source.startswith("data:"):
            return name_of(from_data_url(source))
        raise BadImage("No URL is fetched, and only real images within the data's folder are read.")
    except BadImage as error:
        raise BadImage(f"The image `{excerpt(source, 60)}` cannot be sent. {error}") from None


def names_in(value: Any) -> list[str]:
    """The images that a value, or its JSON, names. Each comes once."""
    text = value if isinstance(value, str) else (value if isinstance(value, bytes) else encode(value)).decode()
    return list(dict.fromkeys(found[0] for found in _NAME.finditer(text))) if NAME_START in text else []
