"""The times of recurring flows in the terminal."""

import sys

from evalstack.cli.terminal import say, tell
from evalstack.services.schedules.deploy import Serving, Upcoming


def show_upcoming(flows: list[Upcoming], as_json: bool) -> None:
    """Print when each flow runs next."""
    tell({"flows": flows}, "\n".join(map(_next_times, flows)), as_json)
    sys.stdout.flush()  # `serve` goes on for days, and whoever started it waits for this


def show_serving(serving: Serving, as_json: bool) -> None:
    """Print when each flow runs next, and which Prefect server starts it."""
    show_upcoming(serving.flows, as_json)
    api = serving.prefect_api
    where = f"the Prefect API at {api}" if api else "the private server (`evalstack server status`)"
    say(f"Serving on {where}. Ctrl-C pauses the schedules.", "dim", errors=True)


def _next_times(flow: Upcoming) -> str:
    times = ", ".join(f"{moment:%a %Y-%m-%d %H:%M:%S}" for moment in flow.next)
    return f"{flow.flow} runs next at {times} {flow.next[0]:%Z}"
