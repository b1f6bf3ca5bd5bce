"""Kinds that are kept in a workspace's registry/, where people edit them and later runs are sorted into them."""

from io import StringIO
from pathlib import Path
from urllib.parse import quote

from pydantic import Field, ValidationError

from evalstack.core.disk.files import replacing, shown
from evalstack.core.errors import invalid
from evalstack.core.json_values.jsontext import encode
from evalstack.core.options import Options, Texts
from evalstack.core.versions import digest
from evalstack.registry.records import StoredRun
from evalstack.reports.failures.records import Kinds

_HEADER = "# Rename, describe, remove or add kinds. To merge two, put their examples together.\n"


class SavedKind(Options):
    """A kind as its file has it."""

    name: str = Field(min_length=1)
    description: str = ""
    examples: Texts = Field([], description="Reasons that are typical of it.")


class SavedKinds(Options):
    """The content of a file in registry/kinds/."""

    kinds: list[SavedKind] = Field([], max_length=1000)

    @property
    def hash(self) -> str | None:
        return digest(encode(self.model_dump())).hex() if self.kinds else None


def path_of(run: StoredRun, metric: str) -> Path:
    """The file of a metric's saved kinds: in the spec's workspace or, where that is elsewhere, in the present one."""
    from evalstack.specs.workspace import Workspace

    spec = Path(run.spec_path)
    root = Workspace.around(spec.parent if spec.is_file() else Path.cwd()).root
    return root / "registry" / "kinds" / f"{quote(run.spec, ' ')[:120]}.{quote(metric, ' ')[:100]}.yaml"


def load(path: Path) -> SavedKinds:
    """The kinds in a file, and none where there is no file."""
    if not path.exists():
        return SavedKinds.model_construct(kinds=[])
    from evalstack.core.disk.yamltext import read_yaml

    try:
        saved = SavedKinds.model_validate(read_yaml(path).data or {})
    except ValidationError as error:
        problem = error.errors()[0]
        fix = "The file has `kinds`, a list. Each has a `name`, and may have a `description` and `examples`."
        raise invalid(shown(path), f"At `{'.'.join(map(str, problem['loc']))}`: {problem['msg']}.", fix) from None
    names = [kind.name for kind in saved.kinds]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise invalid(shown(path), f"Two kinds are called `{repeated}`.", "Rename one, or merge their examples.")
    return saved


def add(path: Path, found: Kinds, but: frozenset[str]) -> int:
    """Add the kinds that the file lacks, and count them. What people wrote there stays, comments included."""
    from ruamel.yaml import YAML

    known = {kind.name for kind in load(path).kinds} | but
    new = [
        {"name": kind.name, "description": kind.description, "examples": [each.reason for each in kind.examples]}
        for kind in found.kinds
        if kind.name not in known
    ]
    if new:
        yaml, text = YAML(), StringIO()
        yaml.width = 10_000
        document = (yaml.load(path) if path.exists() else None) or yaml.load(f"{_HEADER}kinds:\n")
        document["kinds"] = document.get("kinds") or []
        document["kinds"].extend(new)
        yaml.dump(document, text)
        with replacing(path) as file:
            file.write(text.getvalue().encode())
    return len(new)
