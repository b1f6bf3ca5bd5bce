"""Which launcher may serve a caller: the one that shares with it all that a fork cannot be given afterwards."""

import os
import sys
import zlib
from collections.abc import Mapping
from contextlib import suppress

from evalstack.core.process.home import home_folder, is_ci
from evalstack.core.secrecy.secret_names import names_a_secret

# Variables that Python, the C library or OpenSSL read as a process starts, by the start of their names.
_READ_AT_START = (
    *("PYTHON", "PYDANTIC_", "COVERAGE_", "EVALSTACK_SERVER_IDLE"),
    *("LD_", "MALLOC_", "GLIBC_", "OPENSSL_", "SSL"),
    *("LANG", "LC_", "TZ", "HOME", "XDG_CACHE", "TMP", "TEMP"),
    *("NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES"),
)
_RIGHTS = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "Cpus_allowed", "Mems_allowed")
_NAMESPACES = ("ipc", "mnt", "net", "pid", "user", "uts")


class Program:
    """A module with `preload()` and `main()`, which a launcher can run.

    A launcher notes by itself each variable that Python code asks for during the imports. `frozen` is for the others,
    which compiled code reads or a library searches for. `reapplied` makes exceptions. Both hold the starts of names.
    """

    def __init__(self, module: str, frozen: tuple[str, ...] = (), reapplied: tuple[str, ...] = ()) -> None:
        self.module, self.frozen, self.reapplied = module, _READ_AT_START + frozen, reapplied


def launchers_folder() -> str:
    """Where the launchers have their sockets. Only its owner can enter it."""
    return f"{home_folder()}/launchers"


def is_enabled() -> bool:
    """Whether launchers are to be used. Other systems' libraries do not all survive a fork."""
    is_off = os.environ.get("EVALSTACK_LAUNCHER", "").strip().lower() in ("0", "off", "false", "no")
    return sys.platform == "linux" and not is_off and not is_ci() and os.path.exists("/proc/self/ns")


class Identity:
    """The interpreter, the copy of evalstack, the rights and limits, and the variables that the imports read."""

    def __init__(self, program: Program, environment: Mapping[str, str]) -> None:
        self.program, self.folder = program, launchers_folder()
        self.noted_file = f"{self.folder}/{program.module}.variables"
        self.noted = set(_text(self.noted_file).split("\n"))
        relevant = {name: value for name, value in sorted(environment.items()) if self.is_frozen(name)}
        secret = {name for name, value in relevant.items() if names_a_secret(name) or ("://" in value and "@" in value)}
        self.needs_a_secret = bool(secret & self.noted)  # which no launcher is given
        self.variables = {name: value for name, value in relevant.items() if name not in secret}
        if folders := self.variables.get("PYTHONPATH"):
            self.variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
        self.text = ascii([sys.executable, sys.version, __file__, self.variables, _circumstances()])
        self.name = f"{program.module}-{zlib.crc32(self.text.encode()):08x}"

    def is_frozen(self, variable: str) -> bool:
        """Whether a variable has its effect during the imports, so that setting it in a fork comes too late."""
        program = self.program
        return variable in self.noted or (
            variable.startswith(program.frozen) and not variable.startswith(program.reapplied)
        )

    def path(self, kind: str) -> str:
        """One of the launcher's files: its `socket`, its `lock`, its `log`, or the mark that asks for its `extras`."""
        return f"{self.folder}/{self.name}.{kind}"


def _circumstances() -> list[object]:
    """What a process inherits and cannot take over from another. A fork must not escape its caller's sandbox."""
    return [
        [line for line in _text("/proc/self/status").splitlines() if line.startswith(_RIGHTS)],
        [os.readlink(f"/proc/self/ns/{kind}") for kind in _NAMESPACES],
        [_text(f"/proc/self/{file}") for file in ("limits", "cgroup", "attr/current")],
        os.stat("/")[1:3],
        os.getpriority(os.PRIO_PROCESS, 0),
    ]


def _text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
