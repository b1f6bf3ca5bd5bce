"""Runs and their steps."""

import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from secrets import token_hex
from typing import Any

from sqlalchemy import bindparam, select, update

from evalstack.core.errors import invalid, listed
from evalstack.core.redaction import masked
from evalstack.core.versions import Lineage
from evalstack.registry import versions
from evalstack.registry.store import Store
from evalstack.registry.tables import runs, steps
from evalstack.registry.types import AnyRow, now

HEARTBEAT_SECONDS = 10
_SILENCE = timedelta(minutes=3)  # after which a run on another machine counts as crashed
_LISTED = [column for column in runs.c if column.name != "spec_text"]


@dataclass(frozen=True)
class NewStep:
    target: str
    metric: str | None
    layer: str | None
    lineage: Lineage
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class StartedRun:
    number: int
    id: str
    started_at: datetime
    step_ids: list[int]
    labels: list[str]


def start(store: Store, planned: Sequence[NewStep], **facts: Any) -> StartedRun:
    run_id, moment = token_hex(6), now()
    facts |= {"id": run_id, "status": "running", "started_at": moment, "alive_at": moment, "process": _this_process()}
    with store.writing(alone=True) as connection:
        number = connection.execute(runs.insert().returning(runs.c.number), facts).scalar_one()
        step_ids, labels = [], []
        for step in planned:
            lineage = step.lineage
            labels.append(versions.register(store, connection, step.metric or step.target, lineage))
            parts = {"judge_version": lineage.judge, "prompt_version": lineage.prompt, "model_version": lineage.model}
            row = {name: version and version.hash for name, version in parts.items()}
            row |= {"target": step.target, "metric": step.metric, "layer": step.layer, "label": labels[-1]}
            values = row | {"run": number, "version": lineage.own.hash, "settings": masked(step.settings)}
            step_ids.append(connection.execute(steps.insert().returning(steps.c.id), values).scalar_one())
    return StartedRun(number, run_id, moment, step_ids, labels)


def note(store: Store, number: int, **facts: Any) -> None:
    """A sign of life, with whatever else has become known."""
    store.execute(update(runs).where(runs.c.number == number, runs.c.report.is_(None)).values(alive_at=now(), **facts))


def finish(store: Store, number: int, status: str, report: Mapping[str, Any], window_closed: bool) -> None:
    counted = [
        {"of": result["metric"], "on": result["target"], "scored": result["scored"]} for result in report["results"]
    ]
    of_result = steps.c.run == number, steps.c.metric == bindparam("of"), steps.c.target == bindparam("on")

    def freeze() -> None:
        store.execute(update(steps).where(*of_result), counted)
        note(store, number, status=status, report=report, finished_at=now(), window_closed=window_closed)

    store.patiently(freeze)


def is_dead(run: AnyRow) -> bool:
    """Whether a run that is stored as running has lost its process."""
    import psutil

    host, pid, started = run.process
    if host != socket.gethostname():
        return bool(now() - run.alive_at > _SILENCE)
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - started) > 60
    except psutil.Error:
        return True


def status_of(run: AnyRow) -> str:
    return "crashed" if run.status == "running" and is_dead(run) else str(run.status)


def overview(run: AnyRow) -> dict[str, Any]:
    results = run.report["results"] if run.report else []
    return {
        "run": run.id,
        "status": status_of(run),
        **{name: getattr(run, name) for name in ("spec", "started_at", "finished_at", "cases", "git_commit")},
        "results": [{name: result[name] for name in ("metric", "target", "value", "ci")} for result in results],
    }


def bury_dead(store: Store) -> list[AnyRow]:
    """Mark killed runs as crashed, and return them."""
    dead = [run for run in store.rows(select(*_LISTED).where(runs.c.status == "running")) if is_dead(run)]
    for run in dead:
        still_running = (runs.c.number == run.number) & (runs.c.status == "running")
        store.execute(update(runs).where(still_running).values(status="crashed", finished_at=run.alive_at))
    return dead


def find(store: Store, name: str) -> AnyRow:
    """By id, the start of an id, `latest`, or `previous` for the one of the same spec before that."""
    newest = select(runs).order_by(runs.c.number.desc())
    if name in ("latest", "previous"):
        newest = newest.where(runs.c.kind == "run")
        run = store.first(newest.limit(1))
        if run and name == "previous":
            run = store.first(newest.where(runs.c.spec == run.spec, runs.c.number < run.number).limit(1))
        matches = [run] if run else []
    else:
        matches = list(store.rows(newest.where(runs.c.id.startswith(name.lower(), autoescape=True)).limit(6)))
    if len(matches) > 1:
        raise invalid(name, "Several runs start like this.", f"Type more of one: {listed(run.id for run in matches)}.")
    if not matches:
        meaning = "`previous` is the run of the same spec before the latest. " if name == "previous" else ""
        raise invalid(name, f"There is no such run in {store.name}.", f"{meaning}`evalstack runs` lists them.")
    return matches[0]


def by_number(store: Store, number: int) -> AnyRow:
    return store.rows(select(runs).where(runs.c.number == number))[0]


def recent(store: Store, spec: str | None = None, limit: int = 20, before: int | None = None) -> Sequence[AnyRow]:
    query = select(*_LISTED).where(runs.c.kind == "run").order_by(runs.c.number.desc()).limit(limit)
    query = query if before is None else query.where(runs.c.number < before)
    return store.rows(query.where(runs.c.spec == spec) if spec else query)


def steps_of(store: Store, number: int) -> Sequence[AnyRow]:
    return store.rows(select(steps).where(steps.c.run == number).order_by(steps.c.id))


def _this_process() -> list[Any]:
    import psutil

    return [socket.gethostname(), os.getpid(), psutil.Process().create_time()]
