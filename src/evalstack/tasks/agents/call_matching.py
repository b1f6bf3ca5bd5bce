"""Pairs expected tool calls with those made, to best advantage.

Arguments are broken into facts, such as "`seat.row` is 4". One call matches another that has all of its facts, and an
index of facts compares a call with thousands at once.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from evalstack.core import limits
from evalstack.core.errors import CaseError
from evalstack.core.messages import ToolCall
from evalstack.tasks.agents.trajectories import arguments_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Pair(NamedTuple):
    """An expected call and a call that was made, with how well they match from 0 to 1."""

    expected: int  # the index of each side
    made: int
    worth: float


@dataclass(frozen=True)
class Matching:
    """The rule by which calls that were made are matched with those expected."""

    arguments: Literal["exact", "subset", "ignore"] = "exact"
    ignored: Sequence[str] = ()
    by_share: bool = False  # a pair is worth its share of right arguments, and not all or nothing

    def pairs(self, expected: list[ToolCall], made: list[ToolCall]) -> list[Pair]:
        """The pairs among calls of one tool that are worth most together. First come, first served can miss them."""
        pairs = self._equal_pairs(expected, made)
        left = _by_tool(expected, {pair.expected for pair in pairs})
        spare = _by_tool(made, {pair.made for pair in pairs})
        for tool in left.keys() & spare.keys():
            rows, columns = left[tool], spare[tool]
            if len(rows) * len(columns) > limits.UNEQUAL_CALLS**2:
                raise CaseError(
                    f"{len(rows):,} expected calls of {tool} differ from {len(columns):,} that were made, and "
                    f"{limits.UNEQUAL_CALLS:,} of each can be paired. Leave ids and times out with `ignore_keys`."
                )
            worth = self._worth([expected[row] for row in rows], [made[column] for column in columns])
            pairs += [Pair(rows[row], columns[column], float(worth[row, column])) for row, column in _best(worth)]
        return sorted(pairs)

    def _equal_pairs(self, expected: list[ToolCall], made: list[ToolCall]) -> list[Pair]:
        """No exchange improves on these, except where a share of a subset counts."""
        if self.by_share and self.arguments == "subset":
            return []
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        wanted = {call.name for call in expected}
        for at, call in enumerate(made):
            if call.name in wanted and (not call.broken or self.arguments == "ignore"):
                waiting[self._identity(call)].append(at)
        return [
            Pair(at, equal.popleft(), 1.0)
            for at, call in enumerate(expected)
            if (call.arguments is not None or self.arguments == "ignore") and (equal := waiting[self._identity(call)])
        ]

    def _identity(self, call: ToolCall) -> Hashable:
        facts = () if self.arguments == "ignore" else _facts(arguments_of(call, self.ignored), is_exact=True)
        return call.name, frozenset(facts)

    def _worth(self, expected: list[ToolCall], made: list[ToolCall]) -> NDArray[Any]:
        """A row for each expected call, and a column for each call made."""
        import numpy as np

        is_exact = self.arguments == "exact"
        given = [self._arguments(call) for call in made]
        values, keys = _Index(_facts(each, is_exact) for each in given), _Index(given if self.by_share else ())
        sizes = np.array([len(each) for each in given] if self.by_share else [])
        worth = np.ones((len(expected), len(made)))
        for row, call in zip(worth, expected, strict=True):
            wanted = self._arguments(call)
            if self.by_share:
                right = sum(values.having(_facts(value, is_exact, (key,))) for key, value in wanted.items())
                counted = len(wanted) + (sizes - sum(keys.having([key]) for key in wanted) if is_exact else 0)
                row -= (counted - right) / np.maximum(counted, 1)
            elif call.arguments is not None:
                row *= values.having(_facts(wanted, is_exact))
        worth[:, [call.broken for call in made]] = 0
        return worth

    def _arguments(self, call: ToolCall) -> Any:
        arguments = arguments_of(call, self.ignored)
        return {"": arguments} if self.by_share and not isinstance(arguments, dict) else arguments


class _Index:
    """Which calls have each fact, as the bits of a number."""

    def __init__(self, facts_of_calls: Iterable[Iterable[Hashable]]) -> None:
        self._bits: dict[Hashable, int] = defaultdict(int)
        self._calls = 0
        for facts in facts_of_calls:
            for fact in facts:
                self._bits[fact] |= 1 << self._calls
            self._calls += 1

    def having(self, facts: Iterable[Hashable]) -> NDArray[Any]:
        """For each call, 1 if it has all these facts."""
        import numpy as np

        bits = (1 << self._calls) - 1
        for fact in facts:
            bits &= self._bits.get(fact, 0)
        packed = np.frombuffer(bits.to_bytes(self._calls // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=self._calls, bitorder="little").astype(np.int32)


def _facts(value: Any, is_exact: bool, path: tuple[str | int, ...] = ()) -> list[Hashable]:
    """Another value has them all just where `values.same` holds, or without `is_exact`, `values.within`."""
    facts: list[Hashable]
    if isinstance(value, dict):
        facts = [(path, "object", len(value) if is_exact else None)]
        for key, item in value.items():
            facts += _facts(item, is_exact, (*path, key))
    elif isinstance(value, list):
        facts = [(path, "list", len(value))]
        for index, item in enumerate(value):
            facts += _facts(item, is_exact, (*path, index))
    else:
        facts = [(path, isinstance(value, bool), value if value == value else object())]  # NaN equals nothing
    return facts


def _by_tool(calls: list[ToolCall], taken: set[int]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for at, call in enumerate(calls):
        if at not in taken:
            indices[call.name].append(at)
    return indices


def _best(worth: NDArray[Any]) -> list[tuple[int, int]]:
    """Rows paired with columns, each at most once, for the largest sum."""
    favourites = worth.argmax(axis=1).tolist()
    if len(set(favourites)) == len(favourites):  # as is usual, which spares importing SciPy
        return list(enumerate(favourites))
    from scipy.optimize import linear_sum_assignment

    return [(int(row), int(column)) for row, column in zip(*linear_sum_assignment(worth, maximize=True), strict=True)]
