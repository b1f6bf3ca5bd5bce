"""Calls to models: the log that the gateway writes, and what a run has spent."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import orjson
from sqlalchemy import bindparam, func, select

from evalstack.core.json_values.jsontext import encode
from evalstack.core.results.calls import Call, KeyedCall
from evalstack.core.secrecy.redaction import can_be_revealed, holds_secret, masked, masked_error, revealed
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.images import StoredImages
from evalstack.registry.seals import chain, reusable
from evalstack.registry.seals.fingerprints import CALLS, new_salt
from evalstack.registry.tables import calls, runs
from evalstack.registry.types import AnyRow, now

_FIELDS = [field.name for field in fields(Call) if field.name in calls.c]
_WRITTEN_AT = select(calls.c.created_at).where(calls.c.id == bindparam("id"))
_IS_SEALED = (  # with a lock, so that the answer holds until the commit
    select(runs.c.status != "running")
    .where(runs.c.number == bindparam("run"))
    .with_for_update(read=True, key_share=True)
)
_INSERT = calls.insert().returning(calls.c.id, sort_by_parameter_order=True)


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

    def find(self, keys: Sequence[bytes]) -> list[Call | None]:
        """For each key its newest stored call, unless that was altered or held a secret that is no longer known."""
        rows = [row for batch in batches(keys) for row in self.store.rows(reusable.by_keys(CALLS), {"keys": batch})]
        rows.sort(key=lambda row: row.id)
        newest = {row.key: row for row in rows if not self.only_runs or row.run in self.only_runs}
        genuine = {row.key: row for row in reusable.as_sealed(self.store, CALLS, list(newest.values()))}
        return [_reused(genuine[key]) if key in genuine else None for key in keys]

    def record(self, calls: Sequence[KeyedCall]) -> None:
        """Store calls without their secrets, in one transaction, and give them their ids."""
        if not calls:
            return
        first, written_at = calls[0][0], now()
        rows = [_row(call) | {"key": key, "run": self.run, "created_at": written_at} for call, key in calls]

        def insert(is_late: bool = False) -> None:
            with self.store.writing(alone=is_late) as connection:
                # With an id, only the commit was in doubt. Second rows would count the calls' cost twice.
                if first.id and connection.scalar(_WRITTEN_AT, {"id": first.id}) == written_at:
                    return
                if is_late or not connection.scalar(_IS_SEALED, {"run": self.run}):
                    ids = connection.scalars(_INSERT, rows).all()
                    for (call, _), number in zip(calls, ids, strict=True):
                        call.id = number
                    if is_late:
                        chain.seal_late_calls(connection, self.run, ids)
                    return
            insert(is_late=True)

        self.store.patiently(insert)


def _reused(row: AnyRow) -> Call | None:
    request, reply = (orjson.loads(stored or "null") for stored in (row.request, row.reply))
    if not can_be_revealed(reply):
        return None
    stored = {name: getattr(row, name) for name in _FIELDS}
    return Call(**stored | {"request": request, "reply": revealed(reply)}, is_reused=True)


def _row(call: Call) -> dict[str, Any]:
    row = {name: getattr(call, name) for name in _FIELDS if name != "id"}
    row |= {"request": masked(call.request), "reply": call.reply and fit_to_store(call.reply)}
    return row | {"error": call.error and masked_error(call.error), "salt": new_salt()}


def fit_to_store(reply: dict[str, Any]) -> dict[str, Any]:
    """A reply without its secrets."""
    return masked(_without_spelled_secrets(reply))


def _without_spelled_secrets(reply: dict[str, Any]) -> dict[str, Any]:
    """The tokens under `logprobs` would give a secret away piece by piece."""
    is_spelled = holds_secret(encode("".join(token for token, _ in reply.get("logprobs") or ())))
    return {name: value for name, value in reply.items() if name != "logprobs"} if is_spelled else reply


def by_ids(store: Store, ids: Sequence[int]) -> list[dict[str, Any]]:
    """The stored calls with these ids, in that order and each once."""
    shown = [column for column in calls.c if column.name not in ("key", "run", "salt")]
    found = {row.id: row._asdict() for row in store.rows(select(*shown).where(calls.c.id.in_(ids)))}
    return [found[number] for number in dict.fromkeys(ids) if number in found]


def usage(store: Store, run: int) -> Spent:
    """What a run has spent on models."""

    def total(column: Any) -> Any:
        return func.coalesce(func.sum(column), 0).label(column.name)

    unpriced = func.count().filter(calls.c.cost_usd.is_(None), calls.c.reply.is_not(None)).label("unpriced")
    totals = map(total, (calls.c.attempts, calls.c.input_tokens, calls.c.output_tokens, calls.c.cost_usd))
    return Spent(*store.rows(select(*totals, unpriced).where(calls.c.run == run))[0])
