"""What a launcher's imports rest on: the variables that they read, and the files that they came from."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType

_IMPORTABLE = re.compile(r"(?!__pycache__)\w+|.+\.(py|so|pth|dist-info|egg-info|egg-link)")
_OUR_PACKAGE = Path(__file__).parents[1]


@contextmanager
def noting_variables() -> Iterator[set[str]]:
    """Collect the variables that the block asks for by name. Whatever it sets is taken back afterwards."""
    names: set[str] = set()
    before, plain = dict(os.environ), type(os.environ)

    class Noting(os._Environ):  # type: ignore[type-arg]
        def __getitem__(self, name: str) -> object:
            if _asks_by_name(sys._getframe(1)):
                names.add(name)
            return super().__getitem__(name)

    os.environ.__class__ = Noting
    try:
        yield names
    finally:
        os.environ.__class__ = plain
        os.environ.clear()
        os.environ.update(before)


def _asks_by_name(frame: FrameType) -> bool:
    """Not so where all variables are gone through or copied, or where a default is set."""
    if frame.f_globals is vars(os) or frame.f_globals.get("__name__") == "collections.abc":
        return frame.f_code.co_name in ("get", "__contains__")
    return not frame.f_globals.get("__name__", "").startswith("evalstack.")


class LoadedFiles:
    """The state of every file that this process has imported, of all of evalstack, and of what is installed."""

    def __init__(self, since_ns: int) -> None:
        """A file that changed after `since_ns` may have been read before that, and so counts as changed."""
        modules = (module for module in list(sys.modules.values()) if isinstance(module, ModuleType))
        files = {file for module in modules if isinstance(file := vars(module).get("__file__"), str)}
        files |= {str(file) for file in _OUR_PACKAGE.rglob("*.*") if file.suffix != ".pyc"}
        files |= {str(file) for folder in sys.path for file in Path(folder).glob("*.pth")}
        self._files = [*map(os.fsencode, files), os.fsencode(sys.executable)]
        self._stamps, self._installed = list(map(_stamp, self._files)), _installed()
        libraries = (os.fsencode(folder) for folder in sys.path if folder.endswith("-packages"))
        self._is_torn = any(changed >= since_ns for changed, _, _ in (*self._stamps, *map(_stamp, libraries)))

    def have_changed(self) -> bool:
        return self._is_torn or list(map(_stamp, self._files)) != self._stamps or _installed() != self._installed


def _stamp(file: bytes) -> tuple[int, int, int]:
    """The time of the last change is the kernel's own, which `touch` and `cp -p` cannot set back."""
    try:
        status = os.stat(file)
    except OSError:
        return 0, 0, 0
    return status.st_ctime_ns, status.st_size, status.st_ino


def _installed() -> list[set[str]]:
    return [set(filter(_IMPORTABLE.fullmatch, os.listdir(folder))) for folder in sys.path if os.path.isdir(folder)]
