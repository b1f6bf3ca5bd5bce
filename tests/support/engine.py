"""Runs that the engine walks by itself, with no Prefect server."""

from evalstack.core.event_loop import run_to_end
from evalstack.services.runtime.runner import Runner


def without_prefect(monkeypatch):
    def carry_out(runner, evaluation):
        run_to_end(evaluation.start().run())
        return evaluation.conclude()

    monkeypatch.setattr(Runner, "__enter__", lambda runner: runner)
    monkeypatch.setattr(Runner, "carry_out", carry_out)
