"""The user's own Python: finding a function in `tasks/`, importing it, and the source that its version covers."""

import ast
import atexit
import importlib
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple
from uuid import UUID, uuid4

from pydantic import PlainValidator, ValidationInfo

from evalstack.core.disk.unsaved import is_sketching, refuse_while_typing
from evalstack.core.errors import describe, suggest
from evalstack.core.options import names
from evalstack.tasks.user_code.given_function import GivenFunction
from evalstack.tasks.user_code.outline import outline
from evalstack.tasks.user_code.source_files import (
    declared,
    dotted_name,
    have_rival_names,
    imported_from_elsewhere,
    with_its_imports,
)
from evalstack.tasks.watching.audit_hooks import on_behalf_of, watch
from evalstack.tasks.watching.watched_code import (
    WatchedCode,
    may_hold_old_data,
    note_clock,
    note_source,
    start_anew,
    was_seen_loading,
)

_PACKAGE = "_workspace_tasks"
_imported: dict[Path, bytes] = {}  # the workspace files that are in sys.modules, as they were then
IMPORTING = threading.RLock()  # a Dask worker may have several threads
_THIS_PROCESS = uuid4()
_copies: dict[tuple[UUID, str], Path] = {}  # on a worker, by the process and the workspace that sent them


class _Import(NamedTuple):
    loaded: Any
    watched: WatchedCode


@dataclass(frozen=True)
class Code:
    """A function or class, with every file of the workspace that its module imports."""

    root: Path
    module: str  # its file, relative to the root
    name: str
    files: tuple[tuple[str, bytes], ...]
    load_id: UUID = field(default_factory=uuid4, compare=False)

    @classmethod
    def find(cls, reference: str, root: Path) -> "Code | None":
        """The code that a spec names as `function`, `file.function` or `file:function`. None where there is none."""
        dotted = reference.replace(".py:", ":").replace(":", ".").replace("/", ".")
        module, _, name = dotted.removeprefix("tasks.").rpartition(".")
        found = [(file, symbol) for file, symbol, known_as in declared(root) if name in (symbol, known_as)]
        found = [(file, symbol) for file, symbol in found if module in ("", dotted_name(file, root / "tasks"))]
        if len(found) > 1:
            choices = " or ".join(f"`{dotted_name(file, root / 'tasks')}.{name}`" for file, _ in found)
            raise ValueError(f"Several files in tasks/ define `{name}`. Write {choices}.")
        if not found:
            return None
        first = cls.at(*found[0], root)
        first.loaded  # noqa: B018  its import may put further folders of the workspace on the path
        return whole if (whole := cls.at(*found[0], root)) != first else first

    @classmethod
    def at(cls, file: Path, name: str, root: Path, package: str = "") -> "Code":
        """The code of a name in a file.

        With `package`, only the files of that package count: the others in site-packages are libraries.
        """
        files = with_its_imports(file, root, package)
        relative = sorted((path.relative_to(root).as_posix(), text) for path, text in files.items())
        return cls(root, file.relative_to(root).as_posix(), name, tuple(relative))

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its source, so that a worker needs none of the workspace's files."""
        return _received, ((_THIS_PROCESS, str(self.root)), self.module, self.name, self.files, self.load_id)

    def content(self) -> dict[str, Any]:
        """Its part of a version, without comments and layout. The text itself is not stored, as it may hold a key.

        The names of files count only where they decide which definition is used, so that a rename is no change.
        """
        trees = {file: ast.parse(text) for file, text in self.files}
        digests = {file: sha256(ast.unparse(tree).encode()).hexdigest()[:32] for file, tree in trees.items()}
        places = {"module": self.module, "files": digests} if have_rival_names(list(trees.values()), self.name) else {}
        return {"function": self.name, "sources": sorted(digests.values()), **places}

    @property
    def loaded(self) -> Any:
        """The function or class itself. Raises ValueError where the import fails."""
        return self._result_of_import.loaded

    @property
    def watched(self) -> WatchedCode:
        return self._result_of_import.watched

    @cached_property
    def _result_of_import(self) -> _Import:
        if is_sketching() and (stand_in := outline(dict(self.files)[self.module], self.name)):
            return _Import(stand_in, WatchedCode.unseen(self.name))
        refuse_while_typing(f"run {self.module}")
        with IMPORTING:
            self._forget_other_versions()
            self._watch_new_files()
            files = dict.fromkeys([self.module, *(name for name, _ in self.files)])
            watched = WatchedCode.of(self.root, [str(self.root / name) for name in files])
            self._note_imports_from_elsewhere(watched)
            with on_behalf_of(watched.at_import[0]):
                return _Import(self._import(), watched)

    def _watch_new_files(self) -> None:
        new = {self.root / name: text for name, text in self.files if self.root / name not in _imported}
        for file in modules_of(new).values():
            if not was_seen_loading(file):
                watch(str(file)).add("unseen", str(file))
        for file, text in new.items():
            note_source(watch(str(file)), text, [file.parent, self.root, Path.cwd()])
        _imported.update(new)

    def _note_imports_from_elsewhere(self, watched: WatchedCode) -> None:
        """No version covers code outside the workspace, and a module that is loaded already is not opened again."""
        own = {self.root / name for name, _ in self.files}
        resolved = {file.resolve() for file in own}
        elsewhere = {file for file in imported_from_elsewhere(own) if file.resolve() not in resolved}
        for file in modules_of(elsewhere).values():
            if not was_seen_loading(file):
                watched.at_import[0].add("unseen", str(file))
        for file in elsewhere:
            watched.at_import[0].add("file", str(file))
            with suppress(OSError):
                note_clock(watched.at_import[0], file.read_bytes())

    def _import(self) -> Any:
        package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
        package.__path__ = [str(self.root / "tasks")]
        folders = [str(self.root / "tasks"), str(self.root)]
        sys.path[:] = [folder for folder in sys.path if folder not in folders] + folders
        writes_bytecode = sys.dont_write_bytecode
        sys.dont_write_bytecode = True  # it would hide an edit within a second
        try:
            dotted = dotted_name(self.root / self.module, self.root / "tasks")
            return getattr(importlib.import_module(f"{_PACKAGE}.{dotted}"), self.name)
        except (Exception, SystemExit) as error:
            raise ValueError(f"{self.module} cannot be imported. {self.explain(error)}") from None
        finally:
            sys.dont_write_bytecode = writes_bytecode

    def explain(self, error: BaseException) -> str:
        """An exception with its place in the user's code."""
        own = {str(self.root / name): name for name, _ in self.files}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
        return describe(error) + (f" ({own[frames[-1].filename]}:{frames[-1].lineno})" if frames else "")

    def _forget_other_versions(self) -> None:
        """A notebook's process outlives edits, and may go from one workspace to another."""
        current = {self.root / name: text for name, text in self.files}
        elsewhere = [path for path in _imported if not path.is_relative_to(self.root)]
        is_edited = any(_imported.get(path, text) != text for path, text in current.items())
        programs_own = modules_of(current.keys() - _imported.keys()).values()  # imported at an unknown time
        is_outdated = is_edited or may_hold_old_data(map(str, _imported))
        if elsewhere or is_outdated or any(map(_was_edited_since_start, programs_own)):
            unload(modules_of({*_imported, *current, *start_anew(map(str, _imported))}))
            folders = {str(folder) for path in elsewhere for folder in path.parents[:2]}
            sys.path[1:] = [folder for folder in sys.path[1:] if folder not in folders]
            _imported.clear()
        importlib.invalidate_caches()


def _was_edited_since_start(file: Path) -> bool:
    import psutil

    return file.stat().st_mtime > psutil.Process().create_time()


def modules_of(files: Iterable[Path]) -> dict[str, Path]:
    """The imported modules that come from these files, by name."""
    wanted = {str(file): file for file in files}
    modules = ((name, module) for name, module in list(sys.modules.items()) if isinstance(module, ModuleType))
    found = ((name, vars(module).get("__file__")) for name, module in modules if name != "__main__")
    return {name: wanted[file] for name, file in found if file in wanted}


def unload(modules: Iterable[str]) -> None:
    """Forget imported modules, so that the next import runs them again."""
    for name in modules:
        del sys.modules[name]
        package, _, child = name.rpartition(".")
        vars(sys.modules.get(package, ModuleType(""))).pop(child, None)


@cache  # a worker imports it once for a run, and not for each chunk
def _received(
    origin: tuple[UUID, str], module: str, name: str, files: tuple[tuple[str, bytes], ...], load_id: UUID
) -> Code:
    """One workspace's code shares a folder, as at its origin: importing from another would unload the first.

    A worker that has the workspace itself uses that, so that the code finds the data files beside it.
    """
    workspace = Path(origin[1])
    with suppress(OSError):
        if all((workspace / path).read_bytes() == text for path, text in files):
            return Code(workspace, module, name, files)
    with IMPORTING:
        root = _copies.get(origin)
        if not root or any((root / path).exists() and (root / path).read_bytes() != text for path, text in files):
            root = _copies[origin] = Path(tempfile.mkdtemp(prefix="evalstack-"))
            atexit.register(shutil.rmtree, root, ignore_errors=True)
        for path, text in files:
            if not (root / path).exists():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(text)
    return Code(root, module, name, files)


def _function(given: Any, info: ValidationInfo) -> Code | GivenFunction:
    if isinstance(given, Code | GivenFunction):
        return given
    root = names(info).root
    if (code := Code.find(str(given), root)) is None:
        known = [name for _, name, _ in declared(root)]
        raise ValueError(f"There is no function `{given}` in tasks/. {suggest(str(given), known)}")
    if not callable(code.loaded):
        raise ValueError(f"`{given}` is not a function.")
    return code


FunctionOption = Annotated[Code | GivenFunction, PlainValidator(_function, json_schema_input_type=str)]
