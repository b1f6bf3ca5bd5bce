"""Where the processes that outlive a command keep their state, and for how long they stay. It is quick to import."""

import os

_IDLE = "10m"


def home_folder() -> str:
    """The folder of this user's private servers and launchers."""
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.path.abspath(os.path.expanduser(os.environ.get("EVALSTACK_HOME") or f"{state}/evalstack"))


def idle_seconds() -> float:
    """How long they wait for another run before they exit."""
    from evalstack.core.durations import duration
    from evalstack.core.errors import invalid

    given = (os.environ.get("EVALSTACK_SERVER_IDLE") or _IDLE).strip()
    try:
        return float(given) if given.replace(".", "", 1).isdecimal() else duration(given).total_seconds()
    except ValueError as error:
        raise invalid("EVALSTACK_SERVER_IDLE", str(error), "A bare number is seconds.") from None


def is_ci() -> bool:
    """Whether this is a job of continuous integration, which should leave no process behind."""
    return os.environ.get("CI", "").lower() in ("true", "1")
