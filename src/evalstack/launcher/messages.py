"""What a caller and a launcher say to each other: one request, then the fork's process id, then its exit code."""

import marshal
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STARTED, ENDED = b"S", b"E"
MOST_DESCRIPTORS = 200
_NOTICE = struct.Struct("=ci")
_CREDENTIALS = struct.Struct("3i")


class Request:
    """All that a fork takes over from its caller. `descriptors` maps the numbers that it is to have to open ones."""

    identity: str
    arguments: list[str]
    environment: dict[str, str]
    path: list[str] | None  # None keeps the launcher's
    umask: int
    ignored_signals: list[int]
    blocked_signals: list[int]
    encodings: list[tuple[str, str]]  # of the three standard streams, each with its handler of errors
    descriptors: dict[int, int]
    folder: int
    lifeline: int  # a pipe whose other end only the caller holds

    def send(self, connection: socket.socket) -> None:
        socket.send_fds(connection, [b"R"], [self.folder, self.lifeline, *self.descriptors.values()])
        connection.sendall(marshal.dumps(vars(self)))
        connection.shutdown(socket.SHUT_WR)

    @classmethod
    def receive(cls, connection: socket.socket) -> "Request":
        request, descriptors = cls(), socket.recv_fds(connection, 1, MOST_DESCRIPTORS + 2)[1]
        vars(request).update(marshal.loads(b"".join(iter(lambda: connection.recv(2**16), b""))))
        request.folder, request.lifeline, *others = descriptors
        request.descriptors = dict(zip(request.descriptors, others, strict=True))
        return request


def notify(connection: socket.socket, kind: bytes, number: int) -> None:
    """Tell the caller, if it is still there."""
    with suppress(OSError):
        connection.sendall(_NOTICE.pack(kind, number))


def await_notice(connection: socket.socket, kind: bytes) -> int | None:
    """The number in the next notice. None if that is of another kind, or none comes."""
    with suppress(OSError, struct.error):
        found, number = _NOTICE.unpack(connection.recv(_NOTICE.size))
        return int(number) if found == kind else None
    return None


def is_own_user(connection: socket.socket) -> bool:
    """Whether the process at the other end belongs to this one's user, as the kernel says."""
    _, user, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(user == os.geteuid())


@contextmanager
def short_address(path: str) -> Iterator[str]:
    """Another name for a socket's path, since an address holds only about a hundred characters."""
    folder = os.open(os.path.dirname(path), os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)
