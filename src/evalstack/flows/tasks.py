"""Prefect's tasks: a named, retryable one for each step and chunk.

Prefect's server keeps parameters and the text of exceptions, so a task is given references, never cases or settings.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.runtime import task_run
from prefect.states import Completed

from evalstack.core.errors import EvalstackError
from evalstack.core.results.progress import Tally
from evalstack.core.secrecy import secrets

RETRY_SECONDS = [0.5, 2.0, 8.0]


class StepFailed(Exception):
    """Raised in place of a task's own error, whose text may quote a case. It is all that Prefect learns."""


class EndedTask(NamedTuple):
    """The cases of a task, and how it ended."""

    positions: range
    state: State[Any]


def states_within(tasks: list[EndedTask], positions: range) -> list[State[Any]]:
    """The states of those tasks that had any of these cases. Prefect draws its graph from them."""
    return [state for own, state in tasks if own.start < positions.stop and positions.start < own.stop]


def as_task(work: Callable[..., Any], name: str) -> Any:
    """Make a retryable Prefect task of `work`, which takes `run`, `step`, `start` and `stop`.

    SQL is the only cache, so Prefect keeps no result.
    """
    retries: dict[str, Any] = {"retries": len(RETRY_SECONDS), "retry_delay_seconds": RETRY_SECONDS}
    return Task(
        work, name=name, task_run_name="{step} {start}-{stop}", cache_policy=NO_CACHE, persist_result=False, **retries
    )


def public_cause(error: Exception) -> str:
    """What Prefect may be told of an error. Only our own messages are sure to quote no case."""
    return secrets.scrub(str(error)) if isinstance(error, EvalstackError) else type(error).__name__


def task_state(tally: Tally, *, whole: bool = True) -> State[Any]:
    """`Cached` for a task that found all its work done, and otherwise `Completed`."""
    is_cached = whole and not tally.computed and task_run.run_count == 1
    counts = f"{tally.computed} computed, {tally.reused} reused, {tally.errors} errors"
    return Completed(name="Cached" if is_cached else "Completed", message=counts, data=tally)
