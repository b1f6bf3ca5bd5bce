"""Sees which files and variables a user's code reads and whether it connects, mostly through Python's audit events.

A module can keep what it has read, for any function that uses it later. So a read is noted for each watched module on
the stack, and stays noted until that module is imported again.
"""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, ItemsView, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from evalstack.core.results.reads import A_FOLDER, Kind, Read, state_of
from evalstack.core.secrecy.secret_names import names_a_secret

INSTALLED = re.compile(r"(site|dist)-packages|[/\\][Ll]ib[/\\]python\d")
OUR_PACKAGE = Path(__file__).parents[2]
_OURS = f"{OUR_PACKAGE}{os.sep}"
_CALLS_USERS = (f"{_OURS}tasks", f"{_OURS}flows")  # the other rooms read and connect for evalstack's own ends
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_CHANGED = "changed while in use"


class ModuleReads:
    """What one import of a module, or of a plugin's package, has read so far."""

    def __init__(self) -> None:
        self.reads: dict[tuple[Kind, str], str] = {}
        self.inherited: dict[tuple[Kind, str], str] = {}
        self.written: set[str] = set()
        self.spelled_out: set[str] = set()  # the texts in its source that could name a variable
        self.handed_over: set[str] = set()  # the folders that a library has tested for
        self.has_scored = False

    def add(self, kind: Kind, source: str) -> None:
        if kind in ("live", "unseen"):
            self.reads[kind, source] = ""
        elif kind == "tree" and (kind, source) in self.reads:
            return  # a walk for each case would be slow, and the first state shows any later change
        elif self.reads.get((kind, source)) != _CHANGED:
            state = state_of(kind, source)
            if self.reads.setdefault((kind, source), state) != state:
                self.reads[kind, source] = _CHANGED

    def add_folder(self, folder: str) -> None:
        """Note a folder that compiled code may read. One that holds the code itself is only a place to start from."""
        place = Path(os.path.normpath(folder))
        starts = (Path.cwd(), Path(tempfile.gettempdir()), *map(Path, list(watched)))
        if ("tree", folder) in self.reads or not any(start.is_relative_to(place) for start in starts):
            self.add("tree", folder)

    def own(self) -> list[Read]:
        """A named file counts only while the code is not seen to open it.

        Code that calls out is reused under a `version`, which neither a new key voids, nor a variable that a client
        library went through.
        """
        reads = self.reads.copy()  # other threads add to it
        is_live = any(kind == "live" for kind, _ in reads)
        return [
            Read(kind, source, state)
            for (kind, source), state in reads.items()
            if kind != "named" or not (source in self.written or ("file", source) in reads)
            if kind != "tree" or not self._is_seen_in_use(source, reads)
            if kind != "variable" or not is_live or (source in self.spelled_out and not names_a_secret(source))
        ]

    def _is_seen_in_use(self, folder: str, reads: Iterable[tuple[Kind, str]]) -> bool:
        """Whether it is a folder for logs, or one from which the code picks its files itself."""
        opened = () if folder in self.handed_over else (source for kind, source in reads if kind == "file")
        return any(file.startswith(f"{folder}{os.sep}") for file in (*self.written.copy(), *opened))

    def all(self) -> list[Read]:
        own = self.own()
        read_again = {(read.kind, read.source) for read in own}
        return own + [Read(*key, state) for key, state in self.inherited.items() if key not in read_again]

    def for_next_import(self) -> "ModuleReads":
        """Libraries are not imported again, and may still hold a file's old content or an open connection."""
        notes = ModuleReads()
        kept = (read for read in self.all() if read.kind not in ("named", "tree", "unseen"))
        notes.inherited = {(read.kind, read.source): read.state for read in kept}
        return notes


watched: dict[str, ModuleReads] = {}  # by a module's file, or by the name of a plugin's package
_calling: ContextVar[ModuleReads | None] = ContextVar("calling", default=None)
_threads: WeakKeyDictionary[threading.Thread, set[ModuleReads]] = WeakKeyDictionary()  # those that watched code started
_temporary: set[str] = set()
_unwatched_environ = copy(os.environ)  # a shallow copy: it has the same variables, now and later


def watch(name: str) -> ModuleReads:
    """Start to note what a module or a package reads, and return its record."""
    _listen()
    return watched.setdefault(name, ModuleReads())


@contextmanager
def on_behalf_of(notes: ModuleReads) -> Iterator[None]:
    """Count all reads within the block as this module's, also those of threads that run only a library's code."""
    token = _calling.set(notes)
    try:
        yield
    finally:
        _calling.reset(token)


def _watchers(frame: FrameType | None) -> set[ModuleReads]:
    """On whose behalf a frame runs."""
    found: set[ModuleReads] = set()
    while frame:
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        if notes := watched.get(file) or watched.get(module.partition(".")[0]):
            found.add(notes)
        elif file.startswith(_CALLS_USERS):
            break
        elif file.startswith(_OURS) or (frame.f_code.co_name == "<module>" and INSTALLED.search(file)):
            return found  # what a library does as it is imported is a matter of its release
        frame = frame.f_back
    return found.union(filter(None, [_calling.get()]), _threads.get(threading.current_thread(), ()))


def _absolute(path: Any) -> str | None:
    """None for what is no input: a descriptor, the system's files, the code's own temporary ones."""
    if isinstance(path, int):
        return None
    full = Path(os.fsdecode(path or ".")).absolute()
    is_temporary = _temporary and not _temporary.isdisjoint(map(str, (full, *full.parents)))
    return None if is_temporary or str(full).startswith(_SYSTEM) else str(full)


def _opened(watchers: set[ModuleReads], frame: FrameType, path: Any, mode: str | None, flags: int) -> None:
    if (file := _absolute(path)) is None:
        return
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        for notes in watchers:
            notes.written.add(file)
        return
    if file.endswith((".py", ".pyc")):
        file = source_from_cache(file) if file.endswith(".pyc") else file
        if file in watched or file.startswith(_OURS) or INSTALLED.search(file) or _is_plugins(frame):
            return  # a version covers it, or it is a library
    for notes in watchers:
        notes.add(*(("live", "read a pipe") if Path(file).is_fifo() else ("file", file)))
        if Path(file).name == "config.json":  # of a model, whose weights compiled code reads
            for weights in Path(file).parent.glob("*.safetensors"):
                notes.add("named", str(weights))


def _is_plugins(frame: FrameType) -> bool:
    """Whether Python is loading a module of a watched package."""
    loader = frame.f_locals.get("self") if "importlib" in frame.f_code.co_filename else None
    return str(getattr(loader, "name", "")).partition(".")[0] in watched


def _listed(watchers: set[ModuleReads], frame: FrameType, path: Any) -> None:
    is_import = "importlib" in frame.f_code.co_filename and "resources" not in frame.f_code.co_filename
    if not is_import and (folder := _absolute(path)):
        for notes in watchers:
            notes.add("folder", folder)


def _tested(watchers: set[ModuleReads], frame: FrameType, path: Any) -> None:
    if (file := _absolute(path)) and not file.endswith((".py", ".pyc")) and not INSTALLED.search(file):
        for notes in watchers:
            notes.add("named", file)
            if notes.reads["named", file] == A_FOLDER:
                notes.add_folder(file)
                if _is_in_a_library(frame):
                    notes.handed_over.add(file)


def _is_in_a_library(frame: FrameType) -> bool:
    """Whether an installed package acts, be it through the standard library."""
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
        frame = frame.f_back
    return bool(INSTALLED.search(frame.f_code.co_filename))


def _followed(watchers: set[ModuleReads], frame: FrameType, path: Any) -> None:
    if (link := _absolute(path)) and not INSTALLED.search(link):
        for notes in watchers:
            notes.add("link", link)


def _made_temporary(watchers: set[ModuleReads], frame: FrameType, path: Any) -> None:
    _temporary.add(os.fsdecode(path))


def _went_live(deed: str) -> Callable[..., None]:
    def note(watchers: set[ModuleReads], *_: Any) -> None:
        for notes in watchers:
            notes.add("live", deed)

    return note


def _opened_database(watchers: set[ModuleReads], frame: FrameType, database: Any) -> None:
    if database not in (":memory:", ""):
        _connected(watchers)


_connected = _went_live("opened a connection")
_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "evalstack.stat": _tested,
    "evalstack.access": _tested,
    "evalstack.readlink": _followed,
    "sqlite3.connect": _opened_database,
    **dict.fromkeys(("os.listdir", "os.scandir"), _listed),
    **dict.fromkeys(("tempfile.mkstemp", "tempfile.mkdtemp"), _made_temporary),
    **dict.fromkeys(
        ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "http.client.send"),
        _connected,
    ),
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.startfile"),
        _went_live("started a process"),
    ),
}


class _WatchedEnviron(os._Environ):  # type: ignore[type-arg]
    """Reading a variable raises no audit event. `os.getenv`, `get` and `in` all come here."""

    def __getitem__(self, name: str) -> Any:
        for notes in _watchers(sys._getframe().f_back) if isinstance(name, str) else ():
            notes.add("variable", name)
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        """A default that the code sets itself is no change."""
        super().__setitem__(name, value)
        for notes in _watchers(sys._getframe().f_back):
            if notes.reads.get(("variable", name)) == "absent":
                notes.reads["variable", name] = state_of("variable", name)

    def __iter__(self) -> Iterator[str]:
        _went_live("went through all variables")(_watchers(sys._getframe().f_back))
        return super().__iter__()

    def items(self) -> ItemsView[str, str]:
        """Prefect reads all variables hundreds of times over, and a look at the stack for each would take seconds."""
        return super().items() if _watchers(sys._getframe().f_back) else _unwatched_environ.items()


@cache
def _listen() -> None:
    """A hook cannot be removed, so only a process that runs a user's code gets one."""
    sys.addaudithook(_on_event)
    os.environ.__class__ = _WatchedEnviron
    for name in ("stat", "access", "readlink"):
        _announce(name)
    start = threading.Thread.start

    @wraps(start)
    def start_watched(thread: threading.Thread) -> None:
        if watchers := _watchers(sys._getframe().f_back):
            _threads[thread] = watchers
        start(thread)

    threading.Thread.start = start_watched  # type: ignore[method-assign, assignment]  # it raises no event in 3.11


def _announce(name: str) -> None:
    """Make a function of `os` raise an event: `stat` is behind `exists` and `getsize`, `readlink` behind `resolve`."""
    function, event = getattr(os, name), f"evalstack.{name}"

    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def announced(path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            _on_event(event, (path,), depth=2)
        return function(path, *arguments, **options)

    announced.__module__ = "os"  # where pickle finds it
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if function in functions:  # shutil asks these
            functions.add(announced)
    setattr(os, name, announced)


def _on_event(event: str, arguments: tuple[Any, ...], depth: int = 1) -> None:
    if event in _HANDLERS and (frame := _caller(depth + 1)) and (watchers := _watchers(frame)):
        with suppress(OSError, ValueError, TypeError):  # a bad path is for the watched call itself to refuse
            _HANDLERS[event](watchers, frame, *arguments)


def _caller(depth: int) -> FrameType | None:
    try:
        return sys._getframe(depth)
    except ValueError:  # compiled code with no Python above it
        return None
