"""A session that answers from stored calls, so that a score can be worked out again without asking a model."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from evalstack.core.errors import CaseError
from evalstack.core.results.calls import Call
from evalstack.models.gateway import Reply, Request, Session, TooLong
from evalstack.models.model import Model

T = TypeVar("T")


class ReplaySession(Session):
    """Serves the calls behind one score. It has no gateway, and so can send nothing."""

    def __init__(self, stored: Sequence[Call]) -> None:
        self.stored, self.calls = stored, []

    async def ask(self, model: Model, request: Request, read: Callable[[Reply], T], *, sample: int = 0) -> T:
        # A request that was asked again has further messages after its own.
        made = [
            call
            for call in self.stored
            if call.model_version == model.version.hash
            and (call.request or {}).get("messages", [])[: len(request.messages)] == request.messages
        ]
        if answered := [call for call in made if call.reply and not call.error]:
            self.calls.append(answered[sample % len(answered)])
            return read(self.calls[-1].reply or {})
        if made:  # the only failure that a score survives
            raise TooLong(made[-1].error or "")
        raise CaseError("The store has no reply to this request.")
