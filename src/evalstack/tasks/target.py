"""A target produces the outputs that metrics score."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evalstack.core.cases import Fields
from evalstack.core.options import Options
from evalstack.core.versions import Lineage
from evalstack.models.model import Model
from evalstack.tasks.metric import Estimate

if TYPE_CHECKING:
    from evalstack.models.gateway import Session


class Target(Options):
    @property
    def lineage(self) -> Lineage:
        raise NotImplementedError

    @property
    def is_live(self) -> bool:
        """Whether it can change while its version does not. Such a target is called afresh in every run."""
        return False

    @property
    def width(self) -> int:
        """How many cases it takes at once."""
        raise NotImplementedError

    def reads(self) -> frozenset[str]:
        raise NotImplementedError

    def provides(self) -> frozenset[str]:
        """The fields that it adds to a case."""
        raise NotImplementedError

    async def produce(self, case: Fields, session: Session) -> dict[str, Any]:
        raise NotImplementedError

    def remote_models(self) -> list[Model]:
        return []

    def estimate(self, case: Fields) -> list[Estimate]:
        return []
