"""What `init` is about to write, whatever it started from."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from keyword import iskeyword
from pathlib import Path

from evalstack.authoring.editor_schema import spec_schema

SCHEMA_FILE = "registry/spec.schema.json"
HEADER = f"# yaml-language-server: $schema=../{SCHEMA_FILE}"


@dataclass
class Draft:
    """Files to create, and what to tell the user of them."""

    spec: Path
    files: dict[Path, str]
    notes: list[str] = field(default_factory=list)
    first_command: str | None = None  # one that must come before the spec can be run


def with_schema(draft: Draft, folder: Path) -> Draft:
    """Add the editors' schema and a .gitignore to a draft, where the folder lacks them."""
    if not (folder / SCHEMA_FILE).exists():
        draft.files[folder / SCHEMA_FILE] = json.dumps(spec_schema(), indent=1) + "\n"
    if not (folder / ".gitignore").exists():
        draft.files[folder / ".gitignore"] = ".env\n.evalstack/\n"
    return draft


@dataclass(frozen=True)
class TargetToFillIn:
    """A function that stands for the user's system. It raises until it is written, so that no run can pass on it."""

    spec_name: str
    reads: Iterable[str]
    returns: str = "its answer"

    @property
    def module(self) -> str:
        return "system_" + "".join(letter if letter.isalnum() else "_" for letter in self.spec_name)

    @property
    def function(self) -> str:
        return f"{self.module}.answer"

    @property
    def file(self) -> str:
        return f"tasks/{self.module}.py"

    @property
    def source(self) -> str:
        names = ", ".join(name for name in self.reads if name.isidentifier() and not iskeyword(name))
        return (
            f"def answer({names or 'id'}):\n"
            f'    """Call your system here, and return {self.returns}. Parameters name the fields of a case."""\n'
            f'    raise NotImplementedError("Call your system in {self.file}.")\n'
        )
