"""What a conversation is made of, whoever logged it."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from evalstack.core.cases import as_text
from evalstack.core.errors import CaseError

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]


class UnknownForm(CaseError):
    """A message, or a part of one, cannot be read for certain. It may hold a call, and so is never passed over."""


@dataclass(frozen=True, slots=True)
class Image:
    """An image within a message."""

    source: str  # a data URL, a path, an address, or the name of a stored image
    detail: str | None = None  # how closely OpenAI's models look


@dataclass(frozen=True, slots=True)
class Attachment:
    """Sound, video or a file. It holds no call, but cannot be shown to a model."""

    kind: str


Part: TypeAlias = str | Image | Attachment


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    name: str
    arguments: Any  # None where none are given
    broken: bool = False  # its arguments are text that does not parse
    id: str | None = None

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments)})"


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A result as it was logged, before it is matched with its call."""

    call_id: str | None
    name: str | None
    parts: tuple[Part, ...]
    failed: bool = False


Piece: TypeAlias = Part | ToolCall | ToolResult


@dataclass(frozen=True, slots=True)
class Message:
    """One turn. Each result of a tool is a message of its own, and a model's thoughts are in none."""

    role: Role
    parts: tuple[Part, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None  # for a tool's result: the very object that is among an earlier message's `calls`
    failed: bool = False
    name: str | None = None  # of the speaker, where several share a role

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]
