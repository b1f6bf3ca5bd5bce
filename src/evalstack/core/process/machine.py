"""What this machine gives to this process."""

import os


def usable_cores() -> int:
    """Fewer than the machine has, where the process is confined to some."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
