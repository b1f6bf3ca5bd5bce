"""Runs and their steps."""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from secrets import token_hex
from typing import Any

from sqlalchemy import Connection, bindparam, null, select, update

from evalstack.core.errors import Halt, invalid, listed
from evalstack.core.results.progress import StepProgress
from evalstack.core.results.step_settings import StepSettings
from evalstack.core.versions import Lineage
from evalstack.registry import versions
from evalstack.registry.connection.store import Store, StoreError
from evalstack.registry.records import RunStatus, StoredRun, StoredStep, columns_for
from evalstack.registry.seals import chain
from evalstack.registry.seals.fingerprints import new_salt
from evalstack.registry.tables import runs, steps
from evalstack.registry.types import Query, now

_SILENCE = timedelta(minutes=3)  # after which a run on another machine counts as crashed
ALL_RUNS = select(*columns_for(StoredRun, runs))
_CANCELLED_AT = select(runs.c.cancelled_at).where(runs.c.number == bindparam("run"))
_FINISHED_AT = select(runs.c.finished_at).where(runs.c.number == bindparam("run"))
_abandoned: set[str] = set()  # the ids of runs that this process, which lives on, could not finish


@dataclass(frozen=True)
class NewStep:
    """A step of a run that is about to be recorded."""

    target: str
    metric: str | None
    layer: str | None
    lineage: Lineage
    settings: StepSettings


@dataclass(frozen=True)
class NewRun:
    """The columns of `runs` that are known at the start."""

    id: str
    kind: str
    spec: str
    spec_path: str
    spec_text: str
    git_commit: str | None
    evalstack_version: str
    dataset_hash: str
    cases: int
    shuffle_seed: int | None = None
    flow: str | None = None
    pins_baseline: bool = False
    window_start: datetime | None = None
    window_end: datetime | None = None
    model_made_cases: int = 0


class RunEnded(Halt):
    """A result came for a run that has ended, and so must not change."""


def new_id() -> str:
    """A random id, which a run has before it is stored."""
    return token_hex(6)


def start(store: Store, new: NewRun, planned: Sequence[NewStep]) -> int:
    """Record a run with its steps and their versions, and return its number."""
    moment = now()
    facts = asdict(new) | {"status": "running", "started_at": moment, "alive_at": moment, "process": _this_process()}
    facts["salt"] = new_salt()
    with store.writing(alone=True) as connection:
        number: int = connection.execute(runs.insert().returning(runs.c.number), facts).scalar_one()
        for step in planned:
            lineage = step.lineage
            label = versions.register(store, connection, step.metric or step.target, lineage)
            parts = {"judge_version": lineage.judge, "prompt_version": lineage.prompt, "model_version": lineage.model}
            row = {name: version and version.hash for name, version in parts.items()}
            row |= {"target": step.target, "metric": step.metric, "layer": step.layer, "label": label}
            connection.execute(
                steps.insert(), row | {"run": number, "version": lineage.own.hash, "settings": asdict(step.settings)}
            )
    return number


def note_progress(store: Store, number: int, progress: Sequence[StepProgress]) -> None:
    """Store how far each step has come, for other processes to see."""
    note(store, number, progress=[asdict(step) for step in progress])


def request_cancel(store: Store, number: int) -> None:
    """Ask a run to stop. Its own process sees the request within a second."""
    store.execute(update(runs).where(runs.c.number == number, runs.c.status == "running").values(cancelled_at=now()))


def is_cancelled(store: Store, number: int) -> bool:
    """Whether the run has been asked to stop."""
    return store.rows(_CANCELLED_AT, {"run": number})[0].cancelled_at is not None


def require_open(connection: Connection, number: int) -> None:
    """Raise RunEnded unless the run still takes results. It cannot be closed until this transaction ends."""
    if connection.scalar(_FINISHED_AT.with_for_update(read=True, key_share=True), {"run": number}) is not None:
        raise RunEnded("The run has ended.")


def close(store: Store, number: int) -> None:
    """Take no further result, so that the report covers all there are. A worker cannot be stopped at once."""

    def set_finished() -> None:
        with store.writing() as connection:
            connection.execute(_FINISHED_AT.with_for_update(), {"run": number})  # waits for results on their way
            connection.execute(update(runs).where(runs.c.number == number).values(finished_at=now()))

    store.patiently(set_finished)


def note(store: Store, number: int, **facts: Any) -> None:
    """Record a sign of life of an unfinished run, and set any other columns that are given."""
    store.execute(update(runs).where(runs.c.number == number, runs.c.report.is_(None)).values(alive_at=now(), **facts))


def finish(
    store: Store, number: int, status: str, report: Mapping[str, Any], window_closed: bool, pack: bytes | None = None
) -> str | None:
    """Freeze a run's status and report, and return its seal.

    With `window_closed`, the next window starts where its own ended.
    """
    counted = [
        {"of": result["metric"], "on": result["target"], "scored": result["scored"]} for result in report["results"]
    ]
    of_result = steps.c.run == number, steps.c.metric == bindparam("of"), steps.c.target == bindparam("on")
    facts = {"status": status, "report": report, "progress": null(), "window_closed": window_closed}
    unfinished = update(runs).where(runs.c.number == number, runs.c.report.is_(None))

    def freeze() -> None:
        with _ending(store, number) as connection:
            if connection.execute(unfinished.values(alive_at=now(), finished_at=now(), **facts)).rowcount:
                if counted:
                    connection.execute(update(steps).where(*of_result), counted)
                chain.seal_run(connection, number, pack=pack)

    store.patiently(freeze)
    return chain.of_run(store, number)


@contextmanager
def _ending(store: Store, number: int) -> Iterator[Connection]:
    """A transaction in which a run can be sealed. It begins once the rows that are on their way have arrived."""
    with store.writing(alone=True) as connection:
        connection.execute(_FINISHED_AT.with_for_update(), {"run": number})
        yield connection


def is_dead(run: StoredRun) -> bool:
    """Whether a run that is stored as running has lost its process."""
    import psutil

    if run.id in _abandoned:
        return True
    host, pid, started = run.process
    if host != socket.gethostname():
        return now() - run.alive_at > _SILENCE
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - started) > 60
    except psutil.Error:
        return True


def status_of(run: StoredRun) -> RunStatus:
    """The stored status, or `crashed` where the process of a running one is gone."""
    return "crashed" if run.status == "running" and is_dead(run) else run.status


def mark_crashed(store: Store) -> list[StoredRun]:
    """Mark killed runs as crashed, seal what they stored, and return them."""
    dead = [run for run in selected(store, ALL_RUNS.where(runs.c.status == "running")) if is_dead(run)]
    for run in dead:
        still_running = (runs.c.number == run.number) & (runs.c.status == "running")
        crashed = update(runs).where(still_running).values(status="crashed", finished_at=run.alive_at)
        with _ending(store, run.number) as connection:
            if connection.execute(crashed).rowcount:
                chain.seal_run(connection, run.number, is_crashed=True)
    return dead


def abandon(store: Store, run_id: str) -> None:
    """Mark a run of this process as crashed. If the store is what failed, the process's next run does it."""
    _abandoned.add(run_id)
    with suppress(StoreError):
        mark_crashed(store)


def find(store: Store, name: str) -> StoredRun:
    """The run that a user names: by id, the start of an id, `latest`, or `previous` for that spec's one before."""
    if not name:  # as from a variable that is not set. Every id starts with it
        raise invalid("", "The run's name is empty.", "Give its id, `latest` or `previous`.")
    newest = ALL_RUNS.order_by(runs.c.number.desc())
    if name in ("latest", "previous"):
        newest = newest.where(runs.c.kind == "run")
        matches = selected(store, newest.limit(1))
        if matches and name == "previous":
            matches = recent(store, matches[0].spec, limit=1, before=matches[0].number)
    else:
        matches = selected(store, newest.where(runs.c.id.startswith(name.lower(), autoescape=True)).limit(6))
    if len(matches) > 1:
        raise invalid(name, "Several runs start like this.", f"Type more of one: {listed(run.id for run in matches)}.")
    if not matches:
        meaning = "`previous` is the run of the same spec before the latest. " if name == "previous" else ""
        raise invalid(name, f"There is no such run in {store.name}.", f"{meaning}`evalstack runs` lists them.")
    return matches[0]


def selected(store: Store, query: Query) -> list[StoredRun]:
    """The runs of a query that narrows `ALL_RUNS`."""
    return [StoredRun(*row) for row in store.rows(query)]


def by_number(store: Store, number: int) -> StoredRun:
    """The run with this number, which must exist."""
    return selected(store, ALL_RUNS.where(runs.c.number == number))[0]


def recent(store: Store, spec: str | None = None, limit: int = 20, before: int | None = None) -> list[StoredRun]:
    """The newest runs first, without those that only served another command. `before` is a run's number."""
    query = ALL_RUNS.where(runs.c.kind == "run").order_by(runs.c.number.desc()).limit(limit)
    query = query if before is None else query.where(runs.c.number < before)
    return selected(store, query.where(runs.c.spec == spec) if spec else query)


def steps_of(store: Store, *numbers: int) -> list[StoredStep]:
    """The steps of one or more runs, each after those that it reads."""
    query = select(*columns_for(StoredStep, steps)).where(steps.c.run.in_(numbers)).order_by(steps.c.id)
    return [StoredStep.from_row(row) for row in store.rows(query)]


def _this_process() -> list[Any]:
    import psutil

    return [socket.gethostname(), os.getpid(), psutil.Process().create_time()]
