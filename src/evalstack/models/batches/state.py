"""What a provider says of a batch, in one form for all of them."""

import re
from dataclasses import dataclass, field

from evalstack.core.results.outcomes import FailureKind, Outcome

_QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued token limit", re.IGNORECASE)


@dataclass(frozen=True)
class BatchState:
    """How far a batch has come."""

    status: str  # in OpenAI's words; or `gone` where the provider lacks it, `unconfirmed` where it may have it
    done: int = 0
    files: list[str] = field(default_factory=list)  # that hold its results
    error: str = ""

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "expired", "failed", "cancelled", "gone")

    @property
    def is_at_work(self) -> bool:
        return not self.is_over and self.status != "cancelling"


def is_queue_full(error: str) -> bool:
    """Whether a batch was refused because the account has too many tokens waiting."""
    return bool(_QUEUE_FULL.search(error))


def failed(message: str, kind: FailureKind = "passing", *, sent: bool = True) -> Outcome:
    """The outcome of a row that has no reply, and is not billed."""
    return {"failure": kind, "message": message, "retry_after": None, "sent": sent, "cost_usd": 0.0}
