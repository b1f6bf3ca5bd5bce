"""Progress of a run, on standard error: live in a terminal, and a line now and then in a log."""

import sys
import threading
import time
from typing import TYPE_CHECKING, NamedTuple, Self

from evalstack.cli.terminal import console, say, table, text
from evalstack.core.wording import dollars, duration
from evalstack.services.runtime.environment import Started

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live
    from rich.text import Text

_LOG_SECONDS = 30
_BAR = 20
_MAY_LEAVE = "After Ctrl-C the batches go on, and the same command picks them up. `evalstack cancel` ends them."


class _Row(NamedTuple):
    step: str
    bar: "Text"
    done: str
    reused: str
    errors: str
    cost: str
    left: str  # blank where the time cannot be told


class ProgressDisplay:
    """Shows how far a run has come, from the call of `watch` until the block ends."""

    def __init__(self) -> None:
        self._over = threading.Event()
        self._live: Live | None = None
        self._started = 0.0  # when the run that is shown began; 0 until there is one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        if self._live:
            self._live.stop()
        steps = self._run.progress() if self._started else []
        if any(batch["id"] and batch["status"] != "cancelling" for step in steps for batch in step.batches):
            leave = f"The same command picks them up, and `evalstack cancel {self._run.run}` ends them."
            say(f"The run's batches are still at work at their provider. {leave}", errors=True)

    def watch(self, run: Started) -> None:
        """Show this run from now on. A command that makes several runs shows them in turn, in one place."""
        is_first = not self._started
        self._run, self._started = run, time.monotonic()
        if not is_first:
            return
        if run.prefect_api:
            say(f"Using the Prefect API at {run.prefect_api}", "dim", errors=True)
        if sys.stderr.isatty():
            from rich.live import Live

            self._live = Live(
                console=console(errors=True), get_renderable=self._table, transient=True, redirect_stdout=False
            )
            self._live.start(refresh=True)
        else:
            threading.Thread(target=self._log, daemon=True).start()

    def _rows(self) -> list[_Row]:
        elapsed, rows = time.monotonic() - self._started, []
        for step in self._run.progress():
            filled = _BAR * step.done // max(step.total, 1)
            is_steady = 0 < step.done < step.total and not step.batches  # a batch's results come all at once
            left = duration(elapsed * (step.total - step.done) / step.done) if is_steady else ""
            bar = text("━" * filled, "green") + text("━" * (_BAR - filled), "bright_black")
            counts = f"{step.done:,}/{step.total:,}", f"{step.reused:,}", f"{step.errors:,}"
            rows.append(_Row(step.step, bar, *counts, dollars(step.cost_usd) if step.cost_usd else "", left))
        return rows

    def _table(self) -> "RenderableType":
        from rich.console import Group

        steps = table(f"Run {self._run.run}", "", ">Done", ">Reused", ">Errors", ">Cost", ">Left", rows=self._rows())
        lines = self._batch_lines()
        return Group(steps, *map(text, lines), text(_MAY_LEAVE, "dim")) if lines else steps

    def _batch_lines(self) -> list[str]:
        batches = [batch for step in self._run.progress() for batch in step.batches]
        lines = (
            f"Batch {batch['id'] or '(new)'} of {batch['model']}: {batch['status'].replace('_', ' ')}, "
            f"{batch['done']:,}/{batch['total']:,} requests done"
            for batch in batches
        )
        return list(dict.fromkeys(lines))  # steps with one model share its batches

    def _log(self) -> None:
        told: list[str] = []
        while not self._over.wait(_LOG_SECONDS):
            if (lines := self._batch_lines()) != told:  # only changes, or a day would fill the log
                for line in (told := lines):
                    say(f"Run {self._run.run}. {line}", errors=True)
            for row in (row for row in self._rows() if row.left):
                facts = f"{row.done} done", f"{row.reused} reused", f"{row.errors} errors", row.cost, f"{row.left} left"
                say(f"Run {self._run.run}, {row.step}: {', '.join(filter(None, facts))}", errors=True)
