"""A metric that an installed package offers through an entry point."""

import inspect
import sys
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from evalstack.core.disk.unsaved import refuse_while_typing
from evalstack.core.errors import describe
from evalstack.tasks.user_code.code import IMPORTING, Code, modules_of, unload
from evalstack.tasks.watching.audit_hooks import on_behalf_of, watch, watched
from evalstack.tasks.watching.watched_code import WatchedCode, may_hold_old_data, note_source, start_anew

_imported: dict[str, dict[Path, bytes]] = {}  # by package, its files as they were when they were imported


class _Import(NamedTuple):
    loaded: Any
    code: Code
    watched: WatchedCode


@dataclass(frozen=True)
class Plugin:
    """The function or class behind an entry point, imported when it is first needed."""

    name: str
    target: str  # `module:attribute`
    load_id: UUID = field(default_factory=uuid4)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.name, self.target, self.load_id)

    @property
    def loaded(self) -> Any:
        """Raises ValueError where the import fails."""
        return self._import.loaded

    @property
    def watched(self) -> WatchedCode:
        return self._import.watched

    def content(self) -> dict[str, Any]:
        return self._import.code.content()

    @cached_property
    def _import(self) -> _Import:
        refuse_while_typing(f"run the package that provides `{self.name}`")
        point = EntryPoint(self.name, self.target, "")
        package = point.module.partition(".")[0]
        with IMPORTING:
            known = _forget_if_outdated(package)
            if package not in watched and package in sys.modules:
                watch(package).add("unseen", package)
            try:
                with on_behalf_of(watch(package)):
                    given = point.load()
            except Exception as error:
                cause = describe(error)
                raise ValueError(f"The package that provides `{self.name}` cannot be imported. {cause}") from None
            file = Path(inspect.getfile(inspect.unwrap(given)))
            root = file.parents[given.__module__.count(".") + (file.stem == "__init__")]
            code = Code.at(file, given.__name__, root, given.__module__.partition(".")[0])
            for name, source in code.files:
                if root / name not in known:
                    known[root / name] = source
                    note_source(watch(package), source, [(root / name).parent, Path.cwd()])
            return _Import(given, code, WatchedCode.of(root, [package]))


def _forget_if_outdated(package: str) -> dict[Path, bytes]:
    """Unload the package's modules once they, or what they have read, changed. Returns those that stay."""
    known = _imported.setdefault(package, {})
    is_edited = any(not file.exists() or file.read_bytes() != source for file, source in known.items())
    if is_edited or may_hold_old_data([package]):
        start_anew([package])
        sources = (Path(vars(module).get("__file__") or "") for module in _modules_in(package))
        unload(modules_of(file for file in sources if file.suffix == ".py"))  # compiled ones load only once
        known.clear()
    return known


def _modules_in(package: str) -> list[Any]:
    return [module for name, module in list(sys.modules.items()) if module and name.partition(".")[0] == package]


@cache
def _received(name: str, target: str, load_id: UUID) -> Plugin:
    """A worker imports it once for a run, and not for each chunk."""
    return Plugin(name, target, load_id)
