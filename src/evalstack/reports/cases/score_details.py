"""A score's details, sorted into those that have a display of their own and the rest.

A custom metric may use any key for any value, so a key's name alone tells nothing.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from evalstack.core.cases import as_text


class Claim(NamedTuple):
    """A statement in an answer, with the judge's verdict and the quotation behind it."""

    verdict: str
    claim: str
    evidence: str


class TurnScore(NamedTuple):
    """The score of one answer in a conversation. Turns count from 1."""

    turn: int
    value: float
    reason: str


@dataclass(frozen=True)
class Details:
    """All of a score's details, each in one of these fields."""

    claims: list[Claim]
    turns: list[TurnScore]
    others: dict[str, Any]

    @classmethod
    def of(cls, stored: Any) -> Self:
        others = dict(stored) if isinstance(stored, dict) else {"details": stored} if stored else {}
        claims, turns = [], []
        if _are_objects(others.get("claims"), verdict=str, claim=str):
            claims = [Claim(c["verdict"], c["claim"], as_text(c.get("evidence"))) for c in others.pop("claims")]
        if _are_objects(others.get("turns"), turn=int, value=(int, float)):
            turns = [TurnScore(t["turn"], t["value"], as_text(t.get("reason"))) for t in others.pop("turns")]
            others.pop("worst_turn", None)
        return cls(claims, turns, others)

    @property
    def worst_turn(self) -> int | None:
        """The first turn with the lowest value, unless all are alike."""
        is_mixed = len({turn.value for turn in self.turns}) > 1
        return min(self.turns, key=lambda turn: turn.value).turn if is_mixed else None


def _are_objects(value: Any, /, **kinds: type | tuple[type, ...]) -> bool:
    """Whether it is a list of objects, each of which has these keys with values of these types."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, dict) and isinstance(item.get(k), kind) for item in value for k, kind in kinds.items())
    )
