"""The launcher itself: it does a program's imports once, then forks for each caller until it is idle or out of date."""

import gc
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from evalstack.core.process.home import idle_seconds
from evalstack.core.process.startup import heavy_import, own_this_process
from evalstack.launcher import control, forked
from evalstack.launcher.identity import Identity, Program
from evalstack.launcher.imports import LoadedFiles, noting_variables
from evalstack.launcher.messages import ENDED, is_own_user, notify, short_address

_TICK_SECONDS = 0.25
_LOOK_FOR_CHANGES_SECONDS = 15  # so that one that is out of date does not stay until somebody calls it


class Launcher:
    """One program's launcher, for callers of one identity."""

    def __init__(self, identity: Identity, lock: int, since_ns: int) -> None:
        self.identity, self.lock, self.since_ns = identity, lock, since_ns
        self.idle, self.has_extras = idle_seconds(), False
        self.callers: dict[int, socket.socket] = {}  # by their forks

    def run(self, imports: Callable[[], object]) -> NoReturn:
        """Import, serve, and see the last forks to their end."""
        self._import(imports)
        self._listen()
        control.retire_surplus(self.identity)
        self._serve()
        self.listener.close()
        os.close(self.lock)
        while self.callers:
            self._report_end(*os.wait())
        os._exit(0)

    def _import(self, imports: Callable[[], object]) -> None:
        signal.signal(signal.SIGALRM, lambda *_: self._is_wanted() or os._exit(0))
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        with heavy_import(), noting_variables() as variables:
            imports()
        signal.setitimer(signal.ITIMER_REAL, 0)
        if threading.active_count() > 1:
            sys.exit("An import has started a thread, so this process cannot be forked.")
        with Path(self.identity.noted_file).open("a") as noted:
            noted.write("".join(f"{name}\n" for name in variables - self.identity.noted - os.environ.keys()))
        self.files = LoadedFiles(self.since_ns)
        gc.freeze()

    def _listen(self) -> None:
        """The socket appears only now, and at a stroke: no caller waits for the imports."""
        self.listener, draft = socket.socket(socket.AF_UNIX), Path(self.identity.folder, f"{os.getpid()}.draft")
        with short_address(str(draft)) as address:
            self.listener.bind(address)
        draft.chmod(0o600)
        self.listener.listen(128)
        self.address = draft.stat().st_ino
        if not self._is_wanted():
            draft.unlink()
            os._exit(0)
        draft.replace(self.identity.path("socket"))

    def _serve(self) -> None:
        used_at = looked_at = time.monotonic()
        while self._is_wanted() and _inode(self.identity.path("socket")) == self.address:
            is_called, now = bool(select.select([self.listener], [], [], _TICK_SECONDS)[0]), time.monotonic()
            if is_called or self.callers:
                used_at = now
            if now - used_at > self.idle:
                control.remove_files(Path(self.identity.path("lock")))
                return
            if is_called or now - looked_at > _LOOK_FOR_CHANGES_SECONDS:
                looked_at = now
                if self.files.have_changed():
                    for kind in ("socket", "log", "lock"):  # its successor is to have the extras too
                        Path(self.identity.path(kind)).unlink(missing_ok=True)
                    return
            if is_called:
                self._fork_for(self.listener.accept()[0])
            elif not self.has_extras and Path(self.identity.path("extras")).exists():
                self._fork_successor()
            with suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    self._report_end(*ended)

    def _fork_for(self, caller: socket.socket) -> None:
        if not is_own_user(caller):
            caller.close()
        elif pid := os.fork():
            self.callers[pid] = caller
            os.utime(self.lock)
        else:
            self._close_sockets()
            os.close(self.lock)
            forked.serve(caller, self.identity, sys.modules[self.identity.program.module])

    def _fork_successor(self) -> None:
        """The extras take seconds to import. This process serves meanwhile, and retires when its socket is replaced."""
        self.has_extras = True
        if not os.fork():
            self._close_sockets()
            self.run(sys.modules[self.identity.program.module].preload_extras)

    def _close_sockets(self) -> None:
        self.listener.close()
        while self.callers:
            self.callers.popitem()[1].close()

    def _report_end(self, pid: int, status: int) -> None:
        """A fork that crashed or was killed could not tell its caller."""
        if caller := self.callers.pop(pid, None):
            with caller:
                notify(caller, ENDED, os.waitstatus_to_exitcode(status))

    def _is_wanted(self) -> bool:
        return _inode(self.identity.path("lock")) == os.fstat(self.lock).st_ino


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return Path(path).stat().st_ino
    return None


def main() -> None:
    """Serve the program that `control` names in the arguments."""
    lock, name, module, frozen, reapplied = sys.argv[1:]
    program = Program(module, tuple(filter(None, frozen.split(","))), tuple(filter(None, reapplied.split(","))))
    identity = Identity(program, os.environ)
    if identity.name != name:
        sys.exit("A new process differs from the one that started it, and so could not serve it.")
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    own_this_process()
    started_ns = os.fstat(int(lock)).st_mtime_ns  # by the file system's clock, and before this module was read
    Launcher(identity, int(lock), started_ns).run(lambda: import_module(module).preload())


if __name__ == "__main__":
    main()
