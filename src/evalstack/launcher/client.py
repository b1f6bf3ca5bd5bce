"""The caller's side: asking a launcher for a fork, and standing in for that fork towards the shell."""

import os
import signal
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress

from evalstack.launcher.identity import Identity
from evalstack.launcher.messages import (
    ENDED,
    MOST_DESCRIPTORS,
    STARTED,
    Request,
    await_notice,
    is_own_user,
    short_address,
)

_ANSWER_SECONDS = 5
_FOR_THE_GROUP = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGWINCH)  # as a terminal sends them
_FOR_THE_PROCESS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_PASSED_ON = (*_FOR_THE_GROUP, *_FOR_THE_PROCESS, signal.SIGTSTP)


class Fork:
    """A process that a launcher made for this one. The kernel kills it when this one ends, however that happens."""

    def __init__(self, pid: int, connection: socket.socket, held: ExitStack) -> None:
        self.pid, self._connection, self._held = pid, connection, held

    def kill(self) -> None:
        self._held.close()

    def wait(self) -> int:
        """Its exit code, or minus the signal that killed it."""
        code = await_notice(self._connection, ENDED) if self._connection.fileno() >= 0 else None
        return -signal.SIGKILL if code is None else code


def launch(
    identity: Identity,
    arguments: list[str],
    environment: Mapping[str, str],
    descriptors: dict[int, int],
    path: list[str] | None = None,
    blocked_signals: Iterable[int] = (),
) -> Fork | None:
    """Have the program run in a fork. None if no launcher takes it, and then nothing of it has run."""
    if identity.needs_a_secret or len(descriptors) > MOST_DESCRIPTORS:
        return None
    request = _request_with_own_state()
    request.identity, request.arguments, request.environment = identity.text, arguments, dict(environment)
    request.descriptors, request.path, request.blocked_signals = descriptors, path, list(map(int, blocked_signals))
    with suppress(OSError), ExitStack() as held, ExitStack() as handed_over:
        connection = held.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_ANSWER_SECONDS)
        with short_address(identity.path("socket")) as address:
            connection.connect(address)
        if not is_own_user(connection):
            return None
        request.lifeline, own_end = os.pipe()
        held.callback(os.close, own_end)
        handed_over.callback(os.close, request.lifeline)
        request.folder = os.open(".", os.O_PATH)
        handed_over.callback(os.close, request.folder)
        request.send(connection)
        if pid := await_notice(connection, STARTED):
            connection.settimeout(None)
            return Fork(pid, connection, held.pop_all())
    return None


def _request_with_own_state() -> Request:
    request = Request()
    with open("/proc/self/status") as status:  # `os.umask` would change it for a moment, under other threads
        request.umask = next((int(line.split()[1], 8) for line in status if line.startswith("Umask")), 0o077)
    request.ignored_signals = [each for each in range(1, 32) if signal.getsignal(each) == signal.SIG_IGN]
    streams = (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    request.encodings = [(each.encoding, each.errors or "strict") if each else ("utf-8", "strict") for each in streams]
    return request


def hand_over(identity: Identity) -> None:
    """Run this process's command in a fork, and end as that ends. It returns only if no launcher took the command."""
    descriptors = _inherited_descriptors()
    if not {0, 1, 2} <= descriptors.keys():
        return
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)  # they wait until it is known whose they are
    if fork := launch(identity, sys.argv, os.environ, descriptors, sys.path, blocked):
        _pass_signals_on(fork.pid)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    if fork:
        if (code := fork.wait()) < 0:
            _take_default_action(-code)
        os._exit(code if code >= 0 else 128 - code)


def _inherited_descriptors() -> dict[int, int]:
    """The standard streams, and what a shell opened for `<(...)` or `3>file`."""
    found = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own
            if os.get_inheritable(number):
                found[number] = number
    return found


def _pass_signals_on(pid: int) -> None:
    def send(number: int, frame: object = None) -> None:
        with suppress(ProcessLookupError):
            (os.kill if number in _FOR_THE_PROCESS else os.killpg)(pid, number)

    def suspend(number: int, frame: object) -> None:
        send(signal.SIGSTOP)  # a group that has no shell above it ignores Ctrl-Z's own signal
        _take_default_action(number)
        signal.signal(number, suspend)
        send(signal.SIGCONT)

    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, suspend if number == signal.SIGTSTP else send)


def _take_default_action(number: int) -> None:
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
