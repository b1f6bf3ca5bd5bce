"""Results are stored while other calls hang, and whatever ends the step."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalstack.engine.steps.result_saver import ResultSaver


def saving(commit, calls):
    async def main():
        with ThreadPoolExecutor(1) as thread:
            saver = ResultSaver(commit, thread)
            async with saver.saving_every(0.001):
                await calls(saver.finished)

    asyncio.run(main())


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
