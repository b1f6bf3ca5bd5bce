"""Where a spec comes from: a file, or a program's own values."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from evalstack.core.disk.yamltext import Document, parse_yaml, read_yaml
from evalstack.core.errors import invalid
from evalstack.datasets.readers.objects import GivenCases
from evalstack.specs.documents.values import ValuesDocument, ValuesReader, as_yaml
from evalstack.tasks.user_code.given_function import name_of

NO_FILE = "<python>"  # stands for the file's name, where a program gave the spec as a dictionary
_ORIGINS = ("path", "sheet", "cases", "sql", "traces")


@dataclass(frozen=True)
class SpecSource:
    """A spec's document, with what a program gives in place of its data or its targets."""

    path: Path  # its names and relative paths are looked up from here, whether or not the file exists
    document: Document
    data: GivenCases | Path | None = None
    targets: ValuesDocument | None = None

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if path.name == NO_FILE:
            fix = "Do this from Python too, with the same dictionary."
            raise invalid("", "This run's spec was a dictionary in a program, and has no file.", fix)
        return cls(path.absolute(), read_yaml(path.absolute()))

    @classmethod
    def from_python(cls, spec: object, data: object = None, target: object = None) -> Self:
        """`spec` is a path or a dictionary. `data` replaces its cases, and `target` its targets."""
        reader = ValuesReader()
        if isinstance(spec, str | PathLike):
            path, document = Path(spec).absolute(), cls.from_file(Path(spec)).document
        elif isinstance(spec, Mapping):
            settings, own_cases = _without_cases(spec)
            path, document = Path.cwd() / NO_FILE, reader.document("spec", settings)
            data = own_cases if data is None else data
        else:
            raise invalid("spec", f"This is of the type {type(spec).__name__}.", "Give a path, or a dictionary.")
        targets = None if target is None else reader.document("target", _by_name(target))
        if isinstance(data, str | PathLike):
            return cls(path, document, Path(data).expanduser().absolute(), targets)
        return cls(path, document, None if data is None else GivenCases.read(data), targets)

    def as_document(self) -> Document:
        """The spec that was run, as one YAML text: what a program replaced in it is replaced there too."""
        if not isinstance(self.document, ValuesDocument) and self.data is None and self.targets is None:
            return self.document
        values = self.with_data(self.document.data) | ({"targets": self.targets.data} if self.targets else {})
        if isinstance(self.data, GivenCases):
            values["dataset"]["cases"] = f"{len(self.data.cases)} cases from Python, stored with the run"
        return parse_yaml(as_yaml(values), self.document.name)

    def with_data(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The rest of `dataset`, such as `fields` and `slices`, applies to the program's data too."""
        if self.data is None:
            return settings
        own = settings.get("dataset")
        kept = {key: value for key, value in own.items() if key not in _ORIGINS} if isinstance(own, dict) else {}
        origin: dict[str, Any] = {"path": fspath(self.data)} if isinstance(self.data, Path) else {"cases": []}
        return settings | {"dataset": kept | origin}


def _without_cases(spec: Mapping[Any, Any]) -> tuple[dict[Any, Any], object]:
    """Cases that stand in a dictionary are read as `data` is."""
    dataset = spec.get("dataset")
    if isinstance(dataset, Mapping):
        if dataset.get("cases") is None or any(origin in dataset for origin in ("path", "sql", "traces")):
            return dict(spec), None
        return {**spec, "dataset": {**dataset, "cases": []}}, dataset["cases"]
    if dataset is None or isinstance(dataset, str | PathLike):
        return dict(spec), None
    return {**spec, "dataset": []}, dataset


def _by_name(target: object) -> Mapping[Any, Any]:
    if isinstance(target, Mapping) and target:
        return target
    if callable(target):
        return {name_of(target): target}
    raise invalid("target", "This is neither a function nor a dictionary of names and functions.")
