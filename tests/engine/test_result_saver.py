"""Results are stored while other calls hang, and whatever ends the step."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalstack.engine.steps.result_saver import ResultSaver
from evalstack.registry.connection.store import StoreError


def saving(commit, calls):
    """The failures with which the saver halted the run."""
    halts = []

    async def main():
        with ThreadPoolExecutor(1) as thread:
            saver = ResultSaver(commit, thread, halts.append)
            async with saver.saving_every(0.001):
                await calls(saver.finished)

    asyncio.run(main())
    return halts


def test_results_do_not_wait_for_a_later_one_and_outlast_a_failure():
    groups = []

    async def calls(finished):
        finished += ["a", "b"]
        while finished:
            await asyncio.sleep(0.001)
        finished.append("c")
        raise LookupError

    with pytest.raises(LookupError):
        saving(groups.append, calls)
    assert groups == [["a", "b"], ["c"]]


def test_a_commit_that_fails_ends_the_calls():
    def commit(group):
        raise OSError("The disk is full.")

    async def calls(finished):
        finished.append("a")
        await asyncio.Event().wait()

    with pytest.raises(OSError, match="disk is full"):
        saving(commit, calls)


def test_a_store_that_fails_halts_the_run_and_gets_one_more_try():
    groups, failure = [], StoreError("The disk is full.")

    def commit(group):
        groups.append(group)
        if len(groups) == 1:
            raise failure

    async def calls(finished):
        finished.append("a")
        while not groups:
            await asyncio.sleep(0.001)
        finished.append("b")
        await asyncio.sleep(0.05)

    assert set(saving(commit, calls)) == {failure}
    assert groups == [["a"], ["a", "b"]]
