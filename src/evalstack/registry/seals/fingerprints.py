"""Which columns are sealed, and the two hashes of a row: of its figures, and of its text with a salt.

Figures never change. Text may be removed, and its salt goes with it, so that its hash cannot confirm a guess.
A cache key counts as text, since it is a hash of the text of a case.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from hashlib import blake2b, sha256
from itertools import compress, repeat
from operator import is_, itemgetter
from struct import Struct
from typing import Any, NamedTuple, TypeAlias

import orjson
from sqlalchemy import Boolean, Column, ColumnElement, Connection, Double, LargeBinary, Table, select, type_coerce
from sqlalchemy.types import NullType

from evalstack.registry import tables
from evalstack.registry.types import Moment

Columns: TypeAlias = Mapping[str, Sequence[Any]]  # values as the driver takes and gives them
SIZE = 16
NO_TEXT = bytes(SIZE)
_POSITION_BITS = 32
_VERSION_DIGITS = 15  # of a version's hash, which fit in a 64-bit integer
_PAGE = 5000
_NO_NUMBERS = str, bytes  # SQLite lets any column be given any type
_DIGEST, _START = blake2b.digest, itemgetter(slice(SIZE))


class Fingerprints(NamedTuple):
    """Of some rows of one table. A row's name is a number that tells it from the others."""

    names: Sequence[int]
    figures: Sequence[bytes]
    texts: Sequence[bytes]


@dataclass(frozen=True)
class Sealed:
    """A table whose rows are sealed. Changing its columns here would break every seal that users hold."""

    table: Table
    noun: str
    figure_columns: str
    text_columns: str = ""
    name_of: Callable[..., int] = int  # from the row's primary key
    shown: Callable[[int], str] = str  # from its name

    @property
    def keys(self) -> list[Column[Any]]:
        return list(self.table.primary_key)

    @property
    def is_salted(self) -> bool:
        return "salt" in self.table.c

    @cached_property
    def column_names(self) -> list[str]:
        """Of all that a row's fingerprint rests on, the primary key first."""
        names = [*(key.name for key in self.keys), *self.figure_columns.split(), *self.text_columns.split()]
        return list(dict.fromkeys([*names, "salt"] if self.is_salted else names))

    def describe(self, name: int) -> str:
        return f"{self.noun} {self.shown(name)}"

    def figure_hashes(self, columns: Columns, size: int) -> list[bytes]:
        return _hashes(_as_json(self._values(self.figure_columns, columns, size)))

    def text_hashes(self, columns: Columns, size: int) -> list[bytes]:
        blank = self._without_text(columns, size)
        if len(blank) == size:
            return [NO_TEXT] * size
        names = self.text_columns.removesuffix(" key")  # the key is appended, as most rows have no other text
        values = list(self._values(names, columns, size))
        is_blank = all(column.count(None) == size for column in values)
        texts = repeat(orjson.dumps([None] * len(values))) if is_blank else _as_json(values)
        salts, keys = (_as_bytes(columns.get(name), size) for name in ("salt", "key"))
        hashes = _hashes(map(b"".join, zip(salts, texts, keys, strict=False)))
        for row in blank:
            hashes[row] = NO_TEXT
        return hashes

    def new_salts(self, columns: Columns, size: int) -> list[bytes | None]:
        """One for each row that has text."""
        blank = self._without_text(columns, size)
        if len(blank) == size:
            return [None] * size
        salts = list(Struct(f"{SIZE}s" * size).unpack(os.urandom(SIZE * size)))
        for row in blank:
            salts[row] = None
        return salts

    def _without_text(self, columns: Columns, size: int) -> Sequence[int]:
        """The indexes of the rows that have none."""
        blank: Sequence[int] = range(size)
        for name in reversed(self.text_columns.split()):  # the cache key is last, and most rows have one
            if blank and (values := columns.get(name)):
                blank = list(compress(blank, map(is_, map(values.__getitem__, blank), repeat(None))))
        return blank

    def read(self, connection: Connection, *where: ColumnElement[bool]) -> Iterator[Fingerprints]:
        """The fingerprints of rows as they are stored now, some thousand at a time."""
        keys, names = [key.name for key in self.keys], self.column_names
        query = select(*(as_stored(self.table.c[name]) for name in names)).where(*where)
        for page in connection.execute(query.execution_options(yield_per=_PAGE)).partitions():
            columns = dict(zip(names, zip(*page, strict=True), strict=True))
            figures = self.figure_hashes(columns, len(page))
            if self.table is tables.runs:
                figures = list(map(_with_report_figures, figures, columns["report"]))
            elif self.table is tables.screens:
                figures = [_with_sure_cases(connection, *row) for row in zip(figures, columns["step"], strict=True)]
            row_names = list(map(self.name_of, *(columns[key] for key in keys)))
            yield Fingerprints(row_names, figures, self.text_hashes(columns, len(page)))

    def _values(self, names: str, columns: Columns, size: int) -> Iterator[Sequence[Any]]:
        for name in names.split():
            values = columns.get(name)
            yield _alike_in_both_stores(self.table.c[name], values) if values else [None] * size


def new_salt() -> bytes:
    """Random bytes with which a row's text is hashed."""
    return os.urandom(SIZE)


def as_stored(column: Column[Any]) -> ColumnElement[Any]:
    """The column without decoding, which an altered value might not survive."""
    return type_coerce(column, NullType())


def moment_text(moment: object) -> object:
    """A time as SQLite holds it."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}" if isinstance(moment, datetime) else moment


def _as_json(columns: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    return map(orjson.dumps, zip(*columns, strict=True), repeat(repr))


def _hashes(contents: Iterable[bytes]) -> list[bytes]:
    """Without a loop in Python, as every row of a run passes through here twice."""
    return list(map(_START, map(_DIGEST, map(blake2b, contents))))


def _are_all(kind: type, values: Sequence[Any]) -> bool:
    return set(map(type, values)) == {kind}


def _as_bytes(values: Sequence[Any] | None, size: int) -> Sequence[bytes]:
    if not values:
        return [b""] * size
    return values if _are_all(bytes, values) else [value if isinstance(value, bytes) else b"" for value in values]


def _alike_in_both_stores(column: Column[Any], values: Sequence[Any]) -> Sequence[Any]:
    match column.type:
        case Moment():
            texts = {moment: moment_text(moment) for moment in set(values)}
            return list(map(texts.__getitem__, values))
        case Double():  # 1 and -0.0 come back as 1.0 and 0.0
            return [value if value is None or type(value) in _NO_NUMBERS else float(value) + 0.0 for value in values]
        case Boolean():
            return [int(value) if isinstance(value, bool) else value for value in values]
        case LargeBinary() if _are_all(bytes, values):
            return list(map(bytes.hex, values))
        case LargeBinary():
            return [value.hex() if isinstance(value, bytes) else value for value in values]
    return values


def _with_report_figures(figures: bytes, stored: str | None) -> bytes:
    """A report counts as text, since it quotes cases. These parts of it must outlast the removal of any text."""
    try:
        report = orjson.loads(stored or "null")
        counted = ("metric", "target", "value", "ci", "scored", "skipped", "errors", "missing")
        results = [[result[name] for name in counted] for result in report["results"]]
        gates = [[gate[name] for name in ("metric", "target", "passed")] for gate in report["gates"]]
        kept = orjson.dumps([report["status"], results, gates])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        kept = b""
    return sha256(figures + kept).digest()[:SIZE]


def _with_sure_cases(connection: Connection, figures: bytes, step: int) -> bytes:
    cases, hashed = tables.screened_cases.c, sha256(figures)
    columns = cases.position, cases.trial, cases.role, cases.verdict, cases.chance, cases.signals
    query = select(*map(as_stored, columns)).where(cases.step == step).order_by(cases.position, cases.trial)
    for row in connection.execute(query):
        hashed.update(orjson.dumps(tuple(row), repr))
    return hashed.digest()[:SIZE]


def place_name(run: int, position: int) -> int:
    """The name of a row of `run_cases`."""
    return (run << _POSITION_BITS) + position


def version_name(version: str) -> int:
    """The name of a row of `versions`."""
    try:
        return int(version[:_VERSION_DIGITS], 16)
    except (ValueError, TypeError):  # it was altered
        return 0


_RESULT = "step position trial origin computed_in computed_at model_served calls status"
SCORES = Sealed(tables.scores, "score", f"{_RESULT} skip_cause value", "reason details counts key")
OUTPUTS = Sealed(tables.outputs, "output", _RESULT, "fields reason key")
RUN_CASES = Sealed(
    tables.run_cases,
    "case at position",
    "trial",
    "case_id cluster slices case_key",
    place_name,
    lambda name: str(name % 2**_POSITION_BITS),
)
CALLS = Sealed(
    tables.calls,
    "call",
    "run model_version model_served attempts input_tokens output_tokens cost_usd latency_ms created_at batch",
    "request reply error key",
)
RUNS = Sealed(
    tables.runs,
    "report of run number",
    "id kind spec spec_path git_commit evalstack_version dataset_hash cases status started_at finished_at "
    "shuffle_seed flow pins_baseline window_start window_end window_closed model_made_cases",
    "report spec_text",
)
STEPS = Sealed(
    tables.steps, "step", "run target metric layer label version judge_version prompt_version model_version settings"
)
SCREENS = Sealed(tables.screens, "screen of step", "version pilot calls_spared why_unused")
VERSIONS = Sealed(
    tables.versions,
    "version",
    "hash kind created_at",
    "content",
    version_name,
    lambda name: f"{name:0{_VERSION_DIGITS}x}",
)
LABELS = Sealed(tables.labels, "label", "spec metric score value scale rater made_by origin created_at", "note subject")
CALIBRATIONS = Sealed(
    tables.calibrations, "calibration", "judge_version metric run n accuracy kappa created_at", "report"
)
# What a record loses when its text is removed. Counts stay, since figures are computed from them.
FREE_TEXTS = {
    tables.outputs: ("fields", "reason"),
    tables.scores: ("reason", "details"),
    tables.calls: ("request", "reply", "error"),
    tables.labels: ("note",),
}
BY_TABLE = {
    sealed.table: sealed
    for sealed in (SCORES, OUTPUTS, RUN_CASES, CALLS, RUNS, STEPS, SCREENS, VERSIONS, LABELS, CALIBRATIONS)
}
