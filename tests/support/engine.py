"""Runs that the engine walks by itself, with no Prefect server."""

from evalstack.core.process.event_loop import run_to_end
from evalstack.services.runtime.environment import Started
from evalstack.services.runtime.runner import Runner


def without_prefect(monkeypatch):
    def carry_out(runner, evaluation):
        execution = evaluation.start()
        if runner.environment.on_start:
            runner.environment.on_start(Started(execution.id, execution.progress, None))
        run_to_end(execution.run())
        return evaluation.conclude()

    monkeypatch.setattr(Runner, "__enter__", lambda runner: runner)
    monkeypatch.setattr(Runner, "carry_out", carry_out)
