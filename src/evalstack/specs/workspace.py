"""The folder around a spec: its shared models, judges and prompts, its Python and its `.env`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dotenv import load_dotenv

from evalstack.core.disk.files import ENCODING, create, reading
from evalstack.core.errors import invalid, suggest
from evalstack.core.secrecy import secrets

_BUILT_IN = Path(__file__).parent.parent / "tasks"
_SUFFIXES = {"models": (".yaml", ".yml"), "judges": (".yaml", ".yml"), "prompts": (".j2", ".jinja", ".md", ".txt")}

_from_env_files: dict[str, str] = {}


@dataclass(frozen=True)
class Workspace:
    """The folder that holds a project's specs, and the registry/, tasks/ and `.env` that they share."""

    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Workspace":
        """The nearest folder that has a registry/, or that holds `folder` in its specs/ or flows/."""
        for candidate in (folder, *folder.parents):
            if any((candidate / "registry" / kind).is_dir() for kind in _SUFFIXES):
                return cls(candidate)
            if candidate.name in ("specs", "flows"):
                return cls(candidate.parent)
            if (candidate / ".git").exists():
                break
        return cls(folder)

    def load_env(self) -> None:
        """Load `.env` into the environment, where LiteLLM looks for keys.

        What is set already wins, then this workspace.
        """
        unload_env()
        before = set(os.environ)
        try:
            for root in dict.fromkeys((self.root, Workspace.around(Path.cwd()).root)):
                with reading(root / ".env"):
                    load_dotenv(root / ".env", encoding=ENCODING)
        finally:
            _from_env_files.update((name, os.environ[name]) for name in os.environ.keys() - before)
            secrets.remember_environment()

    def shared(self, kind: str) -> dict[str, Path]:
        """The files of one kind by name. The workspace's replace built-in ones."""
        return dict(_named(_BUILT_IN / kind, kind)) | dict(_named(self.root / "registry" / kind, kind))

    def copy_out(self, name: str) -> Path:
        """Put a ready judge or a built-in prompt into registry/, where editing it replaces the original."""
        ready = {
            known: (kind, file) for kind in ("prompts", "judges") for known, file in _named(_BUILT_IN / kind, kind)
        }
        if name not in ready:
            raise invalid(name, "There is no such ready judge or built-in prompt.", suggest(name, ready))
        kind, file = ready[name]
        create({(copy := self.root / "registry" / kind / file.name): file.read_text(encoding="utf-8")})
        return copy


def unload_env() -> None:
    """Take out of the environment what `.env` put there: a process may outlive an edit, or go to another workspace."""
    while _from_env_files:
        name, value = _from_env_files.popitem()
        if os.environ.get(name) == value:
            del os.environ[name]


def _named(folder: Path, kind: str) -> Iterable[tuple[str, Path]]:
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() in _SUFFIXES[kind]:
            yield file.relative_to(folder).with_suffix("").as_posix(), file
