"""What came of one attempt at a request, as LiteLLM's process gives it and a batch's row keeps it."""

from typing import Any, Literal, TypeAlias, TypedDict

FailureKind: TypeAlias = Literal[
    "passing",  # tried again, after a wait
    "limited",  # the same, and all other calls wait too
    "unreachable",  # tried again; several calls in a row that end so stop the run
    "amended",  # the request was changed, and goes again at once without using up an attempt
    "refused",  # an error on this case
    "too_long",  # the same, though a caller may send less
    "flagged",  # the same, for what the case says
    "forbidden",  # the same where the service answers others, as when a firewall blocks one text; else fatal
    "fatal",  # stops the run
]


class Outcome(TypedDict, total=False):
    """A reply, a failure, or the result of a call to a batch API."""

    reply: dict[str, Any]
    model_served: str | None
    input_tokens: int | None
    output_tokens: int | None

    failure: FailureKind
    message: str
    retry_after: float | None
    sent: bool  # False where it was refused before it left, and so counts as no call

    result: Any

    cost_usd: float | None  # None is unknown, which is not free
    latency_ms: float | None
    batch: str | None  # the provider's id of the batch that it went in
    cpu_seconds: float  # that LiteLLM's process has used so far
