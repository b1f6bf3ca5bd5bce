"""Progress of a run, on standard error: live in a terminal, and a line now and then in a log."""

import sys
import threading
import time
from typing import Any, Self

from evalstack.cli.output import console, say, table, text
from evalstack.flows.execution import Execution
from evalstack.flows.orchestrator import Orchestrator
from evalstack.reports.wording import dollars, duration

_LOG_SECONDS = 30
_BAR = 20


class ProgressDisplay:
    def __init__(self) -> None:
        self._over = threading.Event()
        self._live: Any = None
        self._started: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        if self._live:
            self._live.stop()

    def watch(self, execution: Execution, prefect: Orchestrator) -> None:
        is_first, self._execution, self._started = self._started is None, execution, time.monotonic()
        if not is_first:
            return
        if prefect.users_api:
            say(f"Using the Prefect API at {prefect.users_api}", "dim", errors=True)
        if sys.stderr.isatty():
            from rich.live import Live

            self._live = Live(
                console=console(errors=True), get_renderable=self._table, transient=True, redirect_stdout=False
            )
            self._live.start(refresh=True)
        else:
            threading.Thread(target=self._log, daemon=True).start()

    def _rows(self) -> list[tuple[Any, ...]]:
        execution, elapsed, rows = self._execution, time.monotonic() - self._started, []
        for step in execution.plan.steps:
            tally, total = execution.tallies[step.name], execution.plan.size_of(step)
            filled = _BAR * tally.done // max(total, 1)
            left = duration(elapsed * (total - tally.done) / tally.done) if 0 < tally.done < total else ""
            bar = text("━" * filled, "green") + text("━" * (_BAR - filled), "bright_black")
            cost = dollars(tally.cost_usd) if tally.cost_usd else ""
            rows.append(
                (step.name, bar, f"{tally.done:,}/{total:,}", f"{tally.reused:,}", f"{tally.errors:,}", cost, left)
            )
        return rows

    def _table(self) -> Any:
        return table("Step", "", ">Done", ">Reused", ">Errors", ">Cost", ">Left", rows=self._rows())

    def _log(self) -> None:
        while not self._over.wait(_LOG_SECONDS):
            for name, _, done, reused, errors, cost, left in self._rows():
                if left:
                    say(
                        f"{name}: {done} done, {reused} reused, {errors} errors, {cost and cost + ', '}{left} left",
                        errors=True,
                    )
