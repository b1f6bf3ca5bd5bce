"""The folder around a spec: its shared models, judges and prompts, its Python and its `.env`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dotenv import load_dotenv

from evalstack.core.files import reading

_BUILT_IN = Path(__file__).parent.parent / "tasks"
_SUFFIXES = {"models": (".yaml", ".yml"), "judges": (".yaml", ".yml"), "prompts": (".j2", ".jinja", ".md", ".txt")}


@dataclass(frozen=True)
class Workspace:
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
        """Into the environment, where LiteLLM looks for keys. What is set there already wins."""
        with reading(self.root / ".env"):
            load_dotenv(self.root / ".env", encoding="utf-8-sig")

    def shared(self, kind: str) -> dict[str, Path]:
        """The files of one kind by name. The workspace's replace built-in ones."""
        return dict(_named(_BUILT_IN / kind, kind)) | dict(_named(self.root / "registry" / kind, kind))


def _named(folder: Path, kind: str) -> Iterable[tuple[str, Path]]:
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() in _SUFFIXES[kind]:
            yield file.relative_to(folder).with_suffix("").as_posix(), file
