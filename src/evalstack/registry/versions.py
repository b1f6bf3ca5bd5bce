"""Versions, and the numbers by which people know them."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, cast, func, select

from evalstack.core.errors import invalid, listed, suggest
from evalstack.core.json_values.jsontext import encode
from evalstack.core.versions import Lineage
from evalstack.registry.connection.store import Store
from evalstack.registry.seals.removal import Removal
from evalstack.registry.tables import runs, scores, screened_cases, steps, version_names, versions
from evalstack.registry.types import now


class JudgeUse(NamedTuple):
    """One version of a judge under one of its names, and how much one spec has used it."""

    spec: str
    metric: str
    label: str
    judge_version: str
    prompt_version: str | None
    model_version: str | None
    first_used: datetime
    last_used: datetime
    runs: int
    scores: int


def register(store: Store, connection: Connection, name: str, lineage: Lineage) -> str:
    """Store the versions that are new, and return a label such as `tone@3`."""
    rows = [{"hash": v.hash, "kind": v.kind, "content": v.stored(), "created_at": now()} for v in lineage.versions()]
    connection.execute(store.insert(versions).on_conflict_do_nothing(), rows)
    for version, row in zip(lineage.versions(), rows, strict=True):
        if encode(row["content"]) != encode(version.content):  # a run that knew of no secret there may have stored it
            _mask(connection, version.hash, row["content"])
    number, is_new = _number(connection, name, lineage)
    if is_new:
        connection.execute(version_names.insert(), {"name": name, "number": number, "hash": _named(lineage)})
    return f"{name}@{number}"


def _mask(connection: Connection, version: str, content: object) -> None:
    removal, differs = Removal(connection), versions.c.content != content
    if removal.rewrite(versions, (versions.c.hash == version) & differs, lambda _: {"content": content}):
        removal.seal("mask", {"versions": 1})


def label(store: Store | None, name: str, lineage: Lineage) -> str:
    """The label that a version has, or would get."""
    if store is None:
        return f"{name}@1"
    with store.reading() as connection:
        return f"{name}@{_number(connection, name, lineage)[0]}"


def _named(lineage: Lineage) -> str:
    return (lineage.judge or lineage.own).hash


def _number(connection: Connection, name: str, lineage: Lineage) -> tuple[int, bool]:
    """The number that a version has under a name or else would get, and whether it is new."""
    query = select(version_names.c.hash, version_names.c.number).where(version_names.c.name == name)
    numbers = {row.hash: row.number for row in connection.execute(query)}
    known = numbers.get(_named(lineage))
    return known or len(numbers) + 1, known is None


def content(store: Store, version: str | None) -> dict[str, Any] | None:
    """What a version covers, or None if the store does not know it."""
    row = store.first(select(versions.c.content).where(versions.c.hash == version)) if version else None
    return row.content if row else None


def expanded(store: Store, version: str) -> dict[str, Any]:
    """A version's content, with that of the versions which it covers in place of their hashes."""
    own = dict(content(store, version) or {})
    if isinstance(own.get("judge"), str):
        own |= expanded(store, own.pop("judge"))
    if isinstance(own.get("simulator"), str):
        own["simulator"] = expanded(store, own["simulator"])
    for part in ("prompt", "model"):
        if isinstance(own.get(part), str):
            own[part] = content(store, own[part]) or own[part]
    return own


def find(store: Store, name: str) -> str:
    """The hash that `tone@3` or the start of a hash stands for."""
    base, at, number = name.rpartition("@")
    if at and number.isdecimal() and len(number) < 9:
        query = select(version_names.c.hash).where(version_names.c.name == base, version_names.c.number == int(number))
    else:
        query = select(versions.c.hash).where(versions.c.hash.startswith(name.lower(), autoescape=True)).limit(6)
    matches = [row.hash for row in store.rows(query)]
    if len(matches) > 1:
        raise invalid(name, "Several versions start like this.", f"Type more of one: {listed(matches)}.")
    if not matches:
        known = [f"{row.name}@{row.number}" for row in store.rows(select(version_names))]
        raise invalid(name, "There is no such version.", suggest(name, known))
    return str(matches[0])


def judges(store: Store, metric: str | None = None) -> list[JudgeUse]:
    """Every judge version under each of its names in each spec, with its use there."""
    so_far = select(func.count()).where(scores.c.step == steps.c.id, scores.c.status == "scored").scalar_subquery()
    is_settled = screened_cases.c.step == steps.c.id, screened_cases.c.role == "settled"
    settled = select(func.count()).where(*is_settled).scalar_subquery()  # by a screen, and so not the judge's
    judged = (func.coalesce(steps.c.scored, so_far) - settled).label("count")
    uses = select(steps, runs.c.spec, runs.c.started_at, judged).join(runs)
    uses = uses.where(steps.c.judge_version.is_not(None), runs.c.kind != "tuning")  # no candidate that was only tried
    used = (uses if metric is None else uses.where(steps.c.metric == metric)).subquery().c
    keys = used.spec, used.metric, used.label, used.judge_version, used.prompt_version, used.model_version
    first_used = func.min(used.started_at).label("first_used")
    rows = store.rows(
        select(
            *keys,
            first_used,
            func.max(used.started_at).label("last_used"),
            func.count(used.run.distinct()).label("runs"),
            cast(func.sum(used["count"]), BigInteger).label("scores"),
        )
        .group_by(*keys)
        .order_by(used.spec, used.metric, first_used)
    )
    return [JudgeUse(*row) for row in rows]
