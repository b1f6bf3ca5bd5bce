"""Calls to models: the log that the gateway writes, and what a run has spent."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from evalstack.core.calls import Call
from evalstack.core.jsontext import encode
from evalstack.core.redaction import can_be_revealed, holds_secret, masked, masked_error, revealed
from evalstack.registry.images import StoredImages
from evalstack.registry.store import Store
from evalstack.registry.tables import calls
from evalstack.registry.types import now

_FIELDS = [field.name for field in fields(Call) if field.name in calls.c]
_FIND = select(calls.c.run, *(calls.c[name] for name in _FIELDS)).where(calls.c.key == bindparam("key"))
_WRITTEN_AT = select(calls.c.created_at).where(calls.c.id == bindparam("id"))
_INSERT = calls.insert().returning(calls.c.id)


class Spent(NamedTuple):
    """The sums over a run's calls."""

    attempts: int
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unpriced: int  # replies whose cost is unknown


class SqlCallLog:
    """Records a run's calls to models, and finds stored replies. With `only_runs`, it finds only theirs."""

    def __init__(self, store: Store, run: int, only_runs: Collection[int] | None = None) -> None:
        self.store, self.run, self.only_runs = store, run, only_runs

    def content_of(self, name: str) -> bytes | None:
        return StoredImages(self.store).content_of(name)

    def find(self, key: bytes) -> Call | None:
        """The newest stored call with this key, unless its reply held a secret that is no longer known."""
        rows = [row for row in self.store.rows(_FIND, {"key": key}) if not self.only_runs or row.run in self.only_runs]
        newest = max(rows, key=lambda row: row.id, default=None)
        if newest is None or not can_be_revealed(newest.reply):
            return None
        stored = {name: getattr(newest, name) for name in _FIELDS}
        return Call(**stored | {"reply": revealed(newest.reply)}, is_reused=True)

    def record(self, call: Call, key: bytes | None) -> None:
        """Store a call without its secrets, and give it its id. Only a call with a key can be reused."""
        row = {name: getattr(call, name) for name in _FIELDS if name != "id"}
        row |= {"key": key, "run": self.run, "created_at": now(), "error": call.error and masked_error(call.error)}
        row |= {"request": masked(call.request), "reply": call.reply and fit_to_store(call.reply)}

        def insert() -> None:
            with self.store.writing() as connection:
                # With an id, only the commit was in doubt. A second row would count the call's cost twice.
                if not (call.id and connection.scalar(_WRITTEN_AT, {"id": call.id}) == row["created_at"]):
                    call.id = connection.execute(_INSERT, row).scalar_one()

        self.store.patiently(insert)


def fit_to_store(reply: dict[str, Any]) -> dict[str, Any]:
    return masked(_without_spelled_secrets(reply))


def _without_spelled_secrets(reply: dict[str, Any]) -> dict[str, Any]:
    """The tokens under `logprobs` would give a secret away piece by piece."""
    is_spelled = holds_secret(encode("".join(token for token, _ in reply.get("logprobs") or ())))
    return {name: value for name, value in reply.items() if name != "logprobs"} if is_spelled else reply


def by_ids(store: Store, ids: Sequence[int]) -> list[dict[str, Any]]:
    """The stored calls with these ids, in that order and each once."""
    shown = [column for column in calls.c if column.name not in ("key", "run")]
    found = {row.id: row._asdict() for row in store.rows(select(*shown).where(calls.c.id.in_(ids)))}
    return [found[number] for number in dict.fromkeys(ids) if number in found]


def usage(store: Store, run: int) -> Spent:
    """What a run has spent on models."""

    def total(column: Any) -> Any:
        return func.coalesce(func.sum(column), 0).label(column.name)

    unpriced = func.count().filter(calls.c.cost_usd.is_(None), calls.c.reply.is_not(None)).label("unpriced")
    totals = map(total, (calls.c.attempts, calls.c.input_tokens, calls.c.output_tokens, calls.c.cost_usd))
    return Spent(*store.rows(select(*totals, unpriced).where(calls.c.run == run))[0])
