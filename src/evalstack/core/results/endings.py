"""Why a conversation or an agent's turn ended, as the field `ended` holds it."""

from typing import Literal, TypeAlias

Ending: TypeAlias = Literal["answered", "goal_met", "gave_up", "left_early", "max_turns", "max_steps"]

ENDINGS: dict[Ending, str] = {
    "answered": "answered to the end",
    "goal_met": "ended by the user as done",
    "gave_up": "given up by the user",
    "left_early": "left by the user before any answer",
    "max_turns": "stopped at `max_turns`",
    "max_steps": "stopped at `max_steps`",
}

SIMULATOR_FAILED = "The simulated user failed."  # the start of an error that is not the target's
