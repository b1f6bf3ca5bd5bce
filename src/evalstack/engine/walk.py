"""The one walk of a plan, for `run`, `try` and `check`: each chunk, and in it each step after those it reads."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

from evalstack.core.cases import Case
from evalstack.datasets.dataset import Dataset
from evalstack.engine.compiler.plan import Plan, Step

T = TypeVar("T")


@dataclass
class Chunk:
    """Consecutive cases of a run. They are decoded once, however many steps read them."""

    number: int
    positions: range
    dataset: Dataset

    @cached_property
    def cases(self) -> list[Case]:
        return self.dataset.cases(self.positions)


# It gets a step (or None, to load the chunk), and what the visits before it returned. Returning None ends that branch.
Visit: TypeAlias = Callable[[Step | None, Chunk, list[T]], Awaitable[T | None]]


async def walk(
    plan: Plan, visit: Visit[T], *, chunks_at_once: int = 1, is_stopped: Callable[[], object] = lambda: False
) -> None:
    """Visit every step on every chunk. Steps that do not read each other are visited side by side."""
    room = asyncio.Semaphore(chunks_at_once)
    try:
        async with asyncio.TaskGroup() as walking:
            for number, positions in enumerate(plan.chunks):
                await room.acquire()
                if is_stopped():
                    break
                work = walking.create_task(_walk_chunk(plan, Chunk(number, positions, plan.stack.dataset), visit))
                work.add_done_callback(lambda _: room.release())
    except ExceptionGroup as failures:
        raise first_failure(failures) from None


async def _walk_chunk(plan: Plan, chunk: Chunk, visit: Visit[T]) -> None:
    if (loaded := await visit(None, chunk, [])) is None:
        return
    visits: dict[str, asyncio.Task[T | None]] = {}

    async def visit_in_turn(step: Step) -> T | None:
        before = [await visits[name] for name in step.after] or [loaded]
        completed = [outcome for outcome in before if outcome is not None]
        return await visit(step, chunk, completed) if len(completed) == len(before) else None

    async with asyncio.TaskGroup() as steps:
        for step in plan.steps:
            visits[step.name] = steps.create_task(visit_in_turn(step))


def first_failure(error: Exception) -> Exception:
    """The exception itself, out of the groups in which task groups wrap it."""
    return first_failure(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
