"""A target produces the outputs that metrics score."""

from typing import Any, Self

from pydantic import Field

from evalstack.core.cases import Fields
from evalstack.core.options import Options
from evalstack.core.versions import Lineage
from evalstack.models.gateway import Session
from evalstack.models.model import Model
from evalstack.tasks.metric import Estimate
from evalstack.tasks.watching.watched_code import WatchedCode


class Target(Options):
    """The base of every system under test. A kind of target writes the methods that raise NotImplementedError."""

    @property
    def lineage(self) -> Lineage:
        """Its version, which covers all that decides its outputs."""
        raise NotImplementedError

    @property
    def is_live(self) -> bool:
        """Whether it can change while its version does not. Such a target is called afresh in every run."""
        return False

    @property
    def width(self) -> int:
        """How many cases it takes at once."""
        raise NotImplementedError

    def required(self) -> frozenset[str]:
        """The fields that a case must have for it."""
        raise NotImplementedError

    def optional(self) -> frozenset[str]:
        """The fields that it reads where the data has them."""
        return frozenset()

    def provides(self) -> frozenset[str]:
        """The fields that it can add to a case."""
        raise NotImplementedError

    def constant_fields(self) -> Fields:
        """The fields that its version alone decides. They hold also for an output that was stored without them."""
        return {}

    async def produce(self, case: Fields, session: Session) -> Fields:
        """Answer one case, and return the fields to add to it."""
        raise NotImplementedError

    @property
    def system(self) -> "Target":
        """The system under test itself, without the user's side of a conversation."""
        return self

    def for_conversation(self) -> Self:
        """The target as it takes part in a conversation, where some defaults differ."""
        return self

    def watched_code(self) -> WatchedCode | None:
        """The user's tools that it runs. An output is then reused only while all that they read is unchanged."""
        return None

    def unversioned_options(self) -> dict[str, Any]:
        """Options that are in no version, and yet decide a field of its outputs."""
        return {}

    def remote_models(self) -> list[Model]:
        return []

    def as_sent(self) -> object:
        """The parts of its requests that may hold credentials, which no version covers."""
        return None

    def estimate(self, case: Fields) -> list[Estimate]:
        return []


class LiveTarget(Target):
    """The base of the targets that can change while the spec does not: services and functions."""

    version: str | None = Field(
        None, description="Your name for the system's present state. With it, outputs are reused until it changes."
    )

    @property
    def is_live(self) -> bool:
        return self.version is None
