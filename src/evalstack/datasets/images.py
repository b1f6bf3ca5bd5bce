"""The images of a data set: read from the data's own folder, checked, and copied aside as its cases are."""

import os
import re
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

from evalstack.core import limits
from evalstack.core.cases import as_list, as_text, excerpt, is_blank
from evalstack.core.disk.files import shown
from evalstack.core.errors import Halt, invalid
from evalstack.core.images import BadImage, check_size, from_data_url, name_of, names_in
from evalstack.core.json_values.cells import items, structure
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import Image, messages_to_show
from evalstack.core.messages.image_parts import with_sources
from evalstack.core.messages.media import media_in
from evalstack.datasets.rows import Row

_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


class ImageFiles:
    """Each image once, in a temporary file, so that a later change to its own file is harmless."""

    def __init__(self) -> None:
        self.fields: set[str] = set()  # those in which some case has an image
        self._places: dict[str, tuple[int, int]] = {}  # by name, the offset and the length
        self._names_of_files: dict[Path, str] = {}
        self._file: IO[bytes] | None = None

    @property
    def size_bytes(self) -> int:
        return self._file.tell() if self._file else 0

    def content_of(self, name: str) -> bytes | None:
        if self._file is None or name not in self._places:
            return None
        offset, length = self._places[name]
        return os.pread(self._file.fileno(), length, offset)

    def take_from(self, case: dict[str, Any], row: Row, default_folder: Path) -> list[str]:
        """Put each image's name in its place in `case`, and return those of the images that the user gave."""
        has_parts = "messages" in case and b"image" in encode(case["messages"])
        if not has_parts and "images" not in case:
            return []
        folder = (Path(row.file).parent if Path(row.file).is_file() else default_folder).resolve()
        if "images" in case:
            case["images"] = self._names(case["images"], row, folder) or None
        if has_parts:
            case["messages"] = with_sources(case["messages"], partial(self._name_if_readable, folder))
            case |= _with_question(case)
        names = {field: names_in(case.get(field)) for field in ("images", "messages")}
        self.fields.update(field for field, found in names.items() if found)
        return names["images"] or (_asked_about(case["messages"]) if names["messages"] else [])

    def _names(self, cell: Any, row: Row, folder: Path) -> list[str]:
        given = [each for each in _listed(cell, folder) if not is_blank(each)]
        if len(given) > limits.IMAGES_IN_A_CASE:
            raise invalid(row.where, f"The case has over {limits.IMAGES_IN_A_CASE} images.")
        names = []
        for source in map(_source_of, given):
            try:
                names.append(self._name(source, folder))
            except BadImage as error:
                which = f"`{excerpt(source, 60)}`" if isinstance(source, str) else str(len(names) + 1)
                raise invalid(row.where, f"The image {which} cannot be used. {error}") from None
        return names

    def _name_if_readable(self, folder: Path, source: str) -> str:
        """Logs often hold an image's address, or a stub. That is an error only once a model is to be shown it."""
        with suppress(BadImage):
            return self._name(source, folder)
        return source

    def _name(self, source: str | bytes, folder: Path) -> str:
        if isinstance(source, bytes):
            return self._add(source)
        if source.startswith("data:"):
            return self._add(from_data_url(source))
        if _ADDRESS.match(source):
            raise BadImage("No URL is fetched. Save the image beside the data, and give its path.")
        try:
            path = _file_within(folder, source)
            if path not in self._names_of_files:
                check_size(path.stat().st_size)
                self._names_of_files[path] = self._add(path.read_bytes())
        except (OSError, ValueError, RuntimeError) as error:  # the last for a loop of links
            raise BadImage(f"It cannot be read: {getattr(error, 'strerror', None) or 'it is no valid path'}.") from None
        return self._names_of_files[path]

    def _add(self, content: bytes) -> str:
        if (name := str(name_of(content))) in self._places:
            return name
        try:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)  # data sets that derive from one another share it
            offset = self._file.tell()
            self._places[name] = offset, self._file.write(content)
            self._file.flush()
        except OSError as error:
            what = f"The images cannot be copied to {gettempdir()}: {error.strerror}."
            raise Halt(f"{what} Name another folder in TMPDIR.") from None
        return name


def _with_question(case: dict[str, Any]) -> dict[str, list[str]]:
    """The images of the turn that is the case's `input`, so that a prompt which reads only that has them too."""
    asked = [message for message in messages_to_show(case["messages"]) if message.role == "user"][-1:]
    names = [name for turn in asked if turn.text == case.get("input") for name in names_in(turn.images)]
    return {"images": names} if names and not case.get("images") else {}


def _asked_about(log: Any) -> list[str]:
    asked = next((message for message in messages_to_show(log) if message.role == "user"), None)
    return [image.source for image in asked.images] if asked else []


def _file_within(folder: Path, given: str) -> Path:
    path = (folder / given.replace("\\", "/")).resolve()
    if not path.is_relative_to(folder):
        raise BadImage(f"It lies outside the data's folder, {folder}, or links to there. Copy it into that folder.")
    if not path.is_file():
        raise BadImage(f"There is no file {shown(path)}. Paths start at the data file's folder.")
    return path


def _listed(cell: Any, folder: Path) -> list[Any]:
    """A sheet's cell may list several paths, but a comma can be part of a name too."""
    if not isinstance(cell := structure(cell), str):
        return as_list(cell)
    is_one = cell.strip().startswith("data:") or _ADDRESS.match(cell) or os.path.isfile(folder / cell.strip())  # noqa: PTH113
    return [cell] if is_one else items(cell)


def _source_of(given: Any) -> str | bytes:
    match given:
        case bytes(content) | {"bytes": bytes(content)}:  # as Hugging Face's Parquet files hold an image
            return content
        case {"path": str(source)} | {"url": str(source)} | str(source):
            return source.strip()
    return media.source if isinstance(media := media_in(given), Image) else as_text(given)
