"""Where computation runs: in a thread or, when there is enough of it, in a process for each core."""

import gc
from concurrent.futures import Executor, ThreadPoolExecutor

from evalstack.core.process.machine import usable_cores
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.workers.forked_process import ForkedProcess, can_fork, ignore_ctrl_c
from evalstack.registry.connection.store import Store
from evalstack.tasks import catalog
from evalstack.tasks.metric import Metric

_WORTH_PROCESSES = 12_000_000  # bytes of cases, summed over steps: below this, starting them costs more than it saves
_WORTH_FORKS = 2_000_000
_WORTH_LEAN_PROCESSES = 200_000_000  # a new process holds less than a copy, and its start no longer shows
_MOST_PROCESSES = 8  # beyond this they wait for the store
_IDLE_SECONDS = 30  # so that they end even when the run was killed


def is_light(step: Step) -> bool:
    """Whether a step only computes, with no model and no target to wait for."""
    return isinstance(step.work, Metric) and step.work.is_light


class Executors:
    """The threads and processes of one run. `store` is the thread for reading and writing in bulk."""

    def __init__(self, plan: Plan, *, with_processes: bool, store: Store | None = None) -> None:
        self.store = ThreadPoolExecutor(1, "store")
        self._light, self._heavy = ThreadPoolExecutor(1, "compute"), ThreadPoolExecutor(1, "local-model")
        self.processes = _processes(plan, store) if with_processes else []

    @property
    def workers(self) -> int:
        return len(self.processes)

    def thread(self, step: Step) -> Executor:
        """The thread for a step. Local models have their own, so that quick metrics do not wait for them."""
        return self._light if is_light(step) else self._heavy

    def process(self, step: Step, chunk_number: int) -> Executor | None:
        """The process for a light step, if the run has any. A chunk stays with one, which reads its cases once."""
        return self.processes[chunk_number % len(self.processes)] if self.processes and is_light(step) else None

    def close(self) -> None:
        for thread in (self.store, self._light, self._heavy):
            thread.shutdown(wait=False, cancel_futures=True)
        while self.processes:
            process = self.processes.pop()
            process.shutdown(**{} if isinstance(process, ForkedProcess) else {"kill_workers": True})


def _processes(plan: Plan, store: Store | None) -> list[Executor]:
    """The user's own code gets new processes, since a copy would share the files and connections that it has open."""
    light = [step for step in plan.steps if is_light(step)]
    work = plan.stack.dataset.size_bytes * sum(step.trials or 1 for step in light)
    if (count := min(usable_cores(), _MOST_PROCESSES, len(plan.chunks))) < 2 or work <= _WORTH_FORKS:
        return []
    is_built_in = all(type(step.work) in catalog.built_in().values() for step in light)
    if store and is_built_in and work < _WORTH_LEAN_PROCESSES and can_fork():
        store.close()  # it connects again when it is next used
        return [ForkedProcess(_prepare) for _ in range(count)]
    return [_new_process() for _ in range(count)] if work > _WORTH_PROCESSES else []


def _new_process() -> Executor:
    from loky import ProcessPoolExecutor  # unlike the standard pool, it does not run the user's script again

    one_thread = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    executor: Executor = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_prepare, env=one_thread)
    executor.submit(int)  # starts it
    return executor


def _prepare() -> None:
    ignore_ctrl_c()
    gc.freeze()
    gc.set_threshold(100_000)  # scoring makes many short-lived objects and few cycles
