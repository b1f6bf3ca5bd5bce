"""The lists of fingerprints of which seals are made.

A run writes one beside each batch of its rows, so that sealing it need not read them again.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from hashlib import sha256
from typing import Any, Self

import orjson
from sqlalchemy import ColumnElement, Connection, Table, select

from evalstack.registry.records import columns_for
from evalstack.registry.seals.fingerprints import NO_TEXT, SIZE, Fingerprints
from evalstack.registry.tables import seal_parts
from evalstack.registry.types import AnyRow

_INSERT = seal_parts.insert()


@dataclass(frozen=True)
class Part:
    """A row of `seal_parts`."""

    table_name: str
    run: int | None
    step: int | None
    low: int
    high: int
    names: bytes
    figures: bytes
    texts: bytes
    seal: int | None = None
    hash: bytes = b""

    @classmethod
    def of(cls, table: Table, rows: Fingerprints, run: int | None = None, step: int | None = None) -> Self:
        names = struct.pack(f"<{len(rows.names)}q", *rows.names)
        texts = b"" if rows.texts.count(NO_TEXT) == len(rows.texts) else b"".join(rows.texts)
        return cls(table.name, run, step, min(rows.names), max(rows.names), names, b"".join(rows.figures), texts)

    @property
    def is_removal(self) -> bool:
        """Whether it is of a receipt, which gives rows a new text and leaves their figures as they were sealed."""
        return not self.figures

    def computed_hash(self) -> bytes:
        lists = [_as_bytes(packed) for packed in (self.names, self.figures, self.texts)]
        heading = orjson.dumps([self.table_name, self.run, self.step, self.low, self.high, *map(len, lists)], repr)
        return sha256(b"".join([heading, *lists])).digest()

    def rows(self) -> Iterator[tuple[int, tuple[bytes, bytes]]]:
        """The name of each row, with the hashes of its figures and of its text."""
        names = _as_bytes(self.names)
        size = len(names) // 8
        lists = (_as_bytes(packed).ljust(size * SIZE, NO_TEXT[:1]) for packed in (self.figures, self.texts))
        figures, texts = map(struct.Struct(f"{SIZE}s" * size).unpack_from, lists)
        return zip(struct.unpack_from(f"<{size}q", names), zip(figures, texts, strict=True), strict=True)

    def has_in_a_row(self, rows: Fingerprints) -> bool:
        """Whether it lists just these hashes for these rows, one after another. That takes three comparisons."""
        names, figures, texts = map(_as_bytes, (self.names, self.figures, self.texts))
        wanted = struct.pack(f"<{len(rows.names)}q", *rows.names)
        index, is_askew = divmod(names.find(wanted[:8]), 8)
        if is_askew or not names.startswith(wanted, index * 8):
            return False
        return figures.startswith(b"".join(rows.figures), index * SIZE) and texts.startswith(
            b"".join(rows.texts), index * SIZE
        )

    def hashes_of(self, wanted: Iterable[int]) -> dict[int, tuple[bytes, bytes]]:
        """As `rows`, by name and for only some of them."""
        names, figures, texts = map(_as_bytes, (self.names, self.figures, self.texts))
        listed = struct.unpack_from(f"<{len(names) // 8}q", names)
        starts = dict(zip(listed, range(0, len(listed) * SIZE, SIZE), strict=True))
        return {
            name: (figures[at : at + SIZE], texts[at : at + SIZE] or NO_TEXT)
            for name in wanted
            if (at := starts.get(name)) is not None
        }


ALL_PARTS = select(seal_parts.c.id, *columns_for(Part, seal_parts))


def _as_bytes(packed: object) -> bytes:
    return packed if isinstance(packed, bytes) else b""  # SQLite lets any column be given any type


def add(connection: Connection, parts: Sequence[Part], seal: int | None = None) -> None:
    """Store parts. Without a seal, they wait for that of their run."""
    rows: list[dict[str, Any]] = [
        {field.name: getattr(part, field.name) for field in fields(Part)} | {"seal": seal, "hash": part.computed_hash()}
        for part in parts
    ]
    if rows:
        connection.execute(_INSERT, rows)


def selected(connection: Connection, table: Table, *where: ColumnElement[bool]) -> list[Part]:
    """Parts about one table, in the order in which they count."""
    return in_order(connection.execute(ALL_PARTS.where(seal_parts.c.table_name == table.name, *where)))


def in_order(rows: Iterable[AnyRow]) -> list[Part]:
    """Rows of `ALL_PARTS` in the order in which they count."""
    return [Part(*row[1:]) for row in sorted(rows, key=lambda row: (row.seal is None, row.seal or 0, row.id))]


def spanning(names: Sequence[int]) -> ColumnElement[bool]:
    """Selects the parts that may list one of these rows."""
    return (seal_parts.c.high >= min(names)) & (seal_parts.c.low <= max(names))
