"""What seals and receipts together say that rows should hold."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from evalstack.registry.seals.parts import Part


@dataclass
class Listing:
    """By the name of each row, the hashes that it must have."""

    hashes: dict[int, tuple[bytes, bytes]]  # of its figures and of its text
    receipts: dict[int, int] = field(default_factory=dict)  # the number of the last that changed its text

    @classmethod
    def of(cls, parts: Sequence[Part], wanted: Collection[int] | None = None) -> Self:
        """The first part that lists a row counts, so that no later seal can overrule it."""
        listed: dict[int, tuple[bytes, bytes]] = {}
        for part in reversed(parts):
            listed.update(() if part.is_removal else part.rows())
        return cls(listed if wanted is None else {name: listed[name] for name in wanted if name in listed})

    def apply(self, parts: Iterable[Part]) -> None:
        """Take in what receipts say of these rows, which is only ever about their text."""
        for part in parts:
            for name, (_, text) in part.rows() if part.is_removal else ():
                if name in self.hashes and part.seal:
                    self.hashes[name], self.receipts[name] = (self.hashes[name][0], text), part.seal
