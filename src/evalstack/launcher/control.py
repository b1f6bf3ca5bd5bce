"""Starting, counting and stopping launchers.

A launcher holds the lock on its `lock` file while it lives, and retires as soon as that file is gone. So no process is
ever signalled by a number that may have passed to another.
"""

import fcntl
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from evalstack.launcher.identity import Identity, launchers_folder

_MOST_OF_A_PROGRAM = 4
_STOP_SECONDS = 5


def start(identity: Identity, *, with_extras: bool = False) -> None:
    """Start the launcher unless it is there, and do not wait for it. Where that fails, commands do without."""
    if identity.needs_a_secret:
        return
    with suppress(OSError):
        folder = Path(identity.folder)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_uid != os.geteuid() or folder.stat().st_mode & 0o077:
            return
        if with_extras:
            Path(identity.path("extras")).touch()
        with Path(identity.path("lock")).open("a") as lock:
            if _take(lock):
                os.utime(lock.fileno())
                _spawn(identity, lock.fileno())


def _spawn(identity: Identity, lock: int) -> None:
    program = identity.program
    arguments = [str(lock), identity.name, program.module, ",".join(program.frozen), ",".join(program.reapplied)]
    with Path(identity.path("log")).open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evalstack.launcher.resident", *arguments],
            pass_fds=[lock],
            cwd=identity.folder,
            env=identity.variables | {"EVALSTACK_HOME": str(Path(identity.folder).parent)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    process.returncode = 0  # it is meant to outlive us, so Popen need not warn of that


def count_ready() -> int:
    """How many launchers have done their imports and wait for a caller."""
    count = 0
    for address in Path(launchers_folder()).glob("*.socket"):
        with suppress(FileNotFoundError), address.with_suffix(".lock").open() as lock:
            count += not _take(lock)
    return count


def stop_all() -> bool:
    """Retire every launcher, and say whether there was any. Commands that are under way go on to their end."""
    with ExitStack() as files:
        locks = []
        for path in Path(launchers_folder()).glob("*.lock"):
            with suppress(FileNotFoundError):
                locks.append(files.enter_context(path.open()))
        living = [lock for lock in locks if not _take(lock)]
        for lock in locks:
            remove_files(Path(lock.name))
        deadline = time.monotonic() + _STOP_SECONDS
        while not all(map(_take, living)) and time.monotonic() < deadline:
            time.sleep(0.01)
    return bool(living)


def retire_surplus(identity: Identity) -> None:
    """Keep only the launchers of this program that were used last, so that changing settings do not fill the memory."""
    with suppress(FileNotFoundError):  # another is doing the same
        locks = Path(identity.folder).glob(f"{identity.program.module}-*.lock")
        for lock in sorted(locks, key=lambda lock: lock.stat().st_mtime)[:-_MOST_OF_A_PROGRAM]:
            remove_files(lock)


def remove_files(lock: Path) -> None:
    """Remove the files of the launcher that has this lock."""
    for kind in ("socket", "extras", "log", "lock"):
        lock.with_suffix(f".{kind}").unlink(missing_ok=True)


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
