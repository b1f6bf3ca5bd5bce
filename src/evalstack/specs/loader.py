"""A spec and its data, checked together."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from evalstack.core.cases import OUTPUT_SIDE, RECORDED
from evalstack.core.disk.files import shown
from evalstack.core.disk.unsaved import refuse_while_typing
from evalstack.core.errors import Problem, invalid, listed, suggest
from evalstack.datasets.columns import OURS, Columns
from evalstack.datasets.dataset import Dataset
from evalstack.datasets.numbers.number_scan import scan_with_numbers
from evalstack.datasets.readers.documents import yaml_rows
from evalstack.datasets.readers.files import read_files
from evalstack.datasets.readers.objects import DATA, GivenCases
from evalstack.datasets.rows import Row
from evalstack.datasets.scan import Reading
from evalstack.datasets.source import Source, Window
from evalstack.datasets.windows import FindPosition, Position, WindowReader, query_hash
from evalstack.models.model import Model
from evalstack.specs.checker import Checker, Place
from evalstack.specs.checks.conversations import check_metrics_of_turns, in_conversation
from evalstack.specs.checks.directions import with_directions
from evalstack.specs.checks.labels import label_columns
from evalstack.specs.checks.screens import check_screen
from evalstack.specs.checks.thresholds import check_condition, check_gate, check_threshold
from evalstack.specs.documents.redaction import redacted
from evalstack.specs.documents.sources import SpecSource
from evalstack.specs.entries import Entry, composite_entry, read_entry
from evalstack.specs.names import SpecNames
from evalstack.specs.number_uses import number_uses
from evalstack.specs.sections import LAYERS, Gate, Spec
from evalstack.specs.targets import TargetEntry, WiredTarget, read_targets, wire_target
from evalstack.specs.variants import Variants
from evalstack.specs.wiring import WiredMetric, Wiring
from evalstack.specs.workspace import Workspace


@dataclass(frozen=True)
class Stack:
    """A checked spec with its data: all that a run needs."""

    spec: Spec
    path: Path
    text: str  # fit to be stored
    dataset: Dataset
    metrics: list[WiredMetric]
    targets: list[WiredTarget]
    target_names: list[str]  # with `recorded`, where the data's own outputs are scored
    label_columns: dict[str, list[str]]  # by judge, as cases hold them
    window: Window | None
    window_reader: WindowReader | None = None
    # Where the cases hold a target's stored outputs: by metric, the fields of which that target must have given one.
    awaited_columns: dict[str, list[str]] = field(default_factory=dict)

    @property
    def cluster_field(self) -> str | None:
        return self.dataset.columns.stored_name(self.spec.dataset.cluster or "")


def load(source: SpecSource | Path, find_position: FindPosition = lambda *_: Position()) -> Stack:
    """Read a spec and its data.

    Raises InvalidInput with every mistake in the spec, the files that it names and its data.
    """
    return _Loader(SpecSource.from_file(source) if isinstance(source, Path) else source, find_position).load()


def load_with_variants(source: SpecSource, find_position: FindPosition) -> tuple[Stack, Variants]:
    """As `load`, and with the means to make variants of the spec's metrics."""
    loader = _Loader(source, find_position)
    return loader.load(), loader.variants


def load_without_data(path: Path) -> Stack:
    """A spec with no cases, after every check that needs none."""
    return _Loader(SpecSource.from_file(path), None).load()


def read_settings(path: Path) -> Spec:
    """Read a spec without its data, making every check that needs none."""
    return load_without_data(path).spec


def read_models(path: Path) -> list[Model]:
    """The remote models that a spec calls. Its data is not read."""
    stack = load_without_data(path)
    of_metrics = [model for wired in stack.metrics for model in wired.metric.remote_models()]
    return of_metrics + [model for wired in stack.targets for model in wired.target.remote_models()]


class _Loader:
    variants: Variants  # once it has loaded

    def __init__(self, source: SpecSource, find_position: FindPosition | None) -> None:
        self.source, self.path, self.find_position, self.checker = source, source.path, find_position, Checker()
        self.window: Window | None = None
        self.window_reader: WindowReader | None = None
        self.workspace = Workspace.around(self.path.parent)
        self.workspace.load_env()
        self.names = SpecNames(self.path.parent, self.workspace, self.checker)
        self.top, given = self.checker.adopt(source.document)
        if not isinstance(given, dict):
            raise invalid(str(self.top), "A spec is a mapping with `name`, `dataset` and a layer such as `objective`.")
        if "spec" in given and "dataset" not in given:
            raise invalid(str(self.top), "This is a recurring flow, not a spec.", f"Its spec is {given['spec']}.")
        self.given = {key: value for key, value in source.with_data(given).items() if value is not None}
        self.targets_place = self.top / "targets"
        if source.targets:
            self.targets_place, self.given["targets"] = self.checker.adopt(source.targets)
        for key in (*LAYERS, "gates"):
            if not isinstance(self.given.get(key, []), list):
                self.given[key] = [self.given[key]]

    def load(self) -> Stack:
        self._read_models()
        entries = self._read_entries()
        targets = read_targets(self._mapping("targets"), self.targets_place, self.names, self.checker)
        if "conversation" in self.given:
            given, place = self.given.pop("conversation"), self.top / "conversation"
            targets = in_conversation(given, place, targets, self.names, self.checker)
        names = [entry.name for entry in targets] or [RECORDED]
        spec = self.checker.validate(Spec, self.given | {"models": {}, "targets": {}}, self.top)
        dataset = self._read_dataset(spec, () if RECORDED in names else ("output", "tool_calls"), entries)
        has_logged_turns = dataset is not None and "messages" in dataset.columns.names
        check_metrics_of_turns(entries.values(), targets, self.checker, has_logged_turns=has_logged_turns)
        if spec and spec.repeats > 1 and RECORDED in names:
            fix = "Recorded outputs take their trials from a `trial` column."
            self.checker.add(self.top / "repeats", "`repeats` needs targets that can be called again.", fix)
        for index, given in enumerate(self.given.get("gates", [])):
            if gate := self.checker.validate(Gate, given, self.top / "gates" / index):
                check_gate(gate, self.top / "gates" / index, entries, names, self.checker)
        entries = with_directions(entries, spec, self.top, self.checker) if spec else entries
        of_data = Wiring(self.checker, dataset.columns if dataset else None, frozenset(entries))
        wired_targets = [wire_target(entry, entry.target, of_data) for entry in targets if entry.target]
        wiring = _after_targets(of_data, targets)
        metrics = wiring.wire(entries.values())
        self.variants = Variants(self.names, wiring, entries, self.top)
        labels = (
            label_columns(spec.human, self.top / "human", metrics, entries, dataset, self.checker)
            if spec and dataset
            else {}
        )
        self.checker.finish()
        assert spec and dataset is not None
        text = redacted(self.source.as_document())
        return Stack(
            spec,
            self.path,
            text,
            dataset,
            metrics,
            wired_targets,
            names,
            labels,
            self.window,
            self.window_reader,
        )

    def _mapping(self, key: str) -> dict[str, Any]:
        if isinstance(given := self.given.get(key, {}), dict):
            return given
        self.checker.add(self.top / key, f"`{key}` must be a mapping of names to settings.")
        return {}

    def _read_models(self) -> None:
        for name, given in self._mapping("models").items():
            self.names.declare_model(name, given, self.top / "models" / name)
        if "judge_model" in self.given:
            self.names.judge_model = name = str(self.given["judge_model"])
            with self.checker.collecting(self.top / "judge_model"):
                if name == self.given["judge_model"]:  # else the spec's model says that it must be text
                    self.names.judge_model = self.names.model(name)

    def _read_entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        listed_ = [(layer, index, given) for layer in LAYERS for index, given in enumerate(self.given.get(layer, []))]
        for layer, index, given in listed_:
            if entry := read_entry(given, layer, self.top / layer / index, self.names, self.checker):
                if entry.id in entries:
                    self.checker.add(entry.place, f"Two metrics are called `{entry.id}`.", "Give one another `id`.")
                if entry.metric:
                    check_threshold(entry.metric.pass_at, "pass_at", entry.place, entry.metric, self.checker)
                entries.setdefault(entry.id, entry)
        for name, weights in self._mapping("composite").items():
            if name in entries:
                self.checker.add(self.top / "composite" / name, f"Two metrics are called `{name}`.", "Rename one.")
            entries.setdefault(
                name, composite_entry(name, weights, entries, self.top / "composite" / name, self.checker)
            )
        for entry in entries.values():
            check_condition(entry, entries, self.checker)
            check_screen(entry, self.checker)
        if not listed_:
            self.checker.add(self.top, "The spec has no metric.", f"List one under any of: {', '.join(LAYERS)}.")
        return entries

    def _read_dataset(self, spec: Spec | None, produced: tuple[str, ...], entries: dict[str, Entry]) -> Dataset | None:
        place = self.top / "dataset"
        source = spec.dataset if spec else Checker().validate(Source, self.given.get("dataset"), place)
        if source is None or self.find_position is None:
            return Dataset(Columns((), {}))
        try:
            if source.sql:
                refuse_while_typing("run the query")
        except ValueError as held_back:
            self.checker.add(place / "sql", str(held_back))
            return None
        outcomes = [column for entry in entries.values() if entry.metric for column in entry.metric.outcomes()]
        if source.sql and source.sql.bounds:
            variables = self.checker.variables[(place / "sql" / "query").location]
            folder, reading_hash = self.path.parent, query_hash(source, outcomes)
            position = self.find_position(spec.name, source, folder, variables, reading_hash) if spec else Position()
            self.window_reader = WindowReader(source, source.sql, position, folder, str(place / "sql"), outcomes)
            self.window = self.window_reader.window
        with self.checker.collecting(place):
            where = shown(self.names.path(file)) if (file := source.path or source.traces) else str(place)
            where = DATA if isinstance(self.source.data, GivenCases) else where
            labels = [column for columns in spec.human.labels.values() for column in columns] if spec else []
            rows = partial(self._rows, source, place)
            reading = Reading(
                source,
                rows,
                produced,
                [*labels, *outcomes],
                keeps_faulty_rows=bool(self.window),
                folder=self.path.parent,
            )
            dataset = scan_with_numbers(reading, number_uses(entries, labels))
            if len(dataset):
                self._check_columns(source, dataset, place)
            elif not self.window:
                raise invalid(where, "There are no cases here.", "A run on nothing would prove nothing.")
            return dataset
        return None

    def _rows(self, source: Source, place: Place) -> Iterator[Row | Problem]:
        if isinstance(self.source.data, GivenCases):
            return self.source.data.rows()
        if self.window_reader:
            return self.window_reader.rows()
        if source.sql:
            from evalstack.datasets.readers.sql import read_query

            return read_query(source.sql, self.path.parent, str(place / "sql"))
        if source.traces:
            from evalstack.datasets.readers.traces import read_traces

            return read_traces(self.path.parent, source)
        if source.path:
            return read_files(self.path.parent, source)
        return yaml_rows(place.document, (place / "cases").location, source.cases or [])

    def _check_columns(self, source: Source, dataset: Dataset, place: Place) -> None:
        columns = dataset.columns
        for ours, column in source.fields.items():
            if ours not in columns.mapping:
                reversed_ = column in OURS and columns.stored_name(ours)
                fix = f"Our name comes first: `{column}: {ours}`." if reversed_ else f"It has: {listed(columns.found)}."
                self.checker.add(place / "fields" / ours, f"The data has no column `{column}`.", fix)
            elif ours in columns.unreached and self._must_be_reached(ours):
                fix = "Check the path against a row. If no row is meant to have it, leave the field out."
                self.checker.add(place / "fields" / ours, f"No row has `{column}`.", fix)
        for key, name in [("cluster", source.cluster), *(("slices", name) for name in source.slices)]:
            if name and not columns.stored_name(name):
                self.checker.add(place / key, f"The data has no column `{name}`.", suggest(name, columns.found))

    def _must_be_reached(self, field: str) -> bool:
        """A window may rightly lack a key. But a blank answer passes bans, so the first rows must prove its path."""
        return not self.window_reader or (field in OUTPUT_SIDE and not self.window_reader.position.has_had_rows)


def _after_targets(wiring: Wiring, targets: list[TargetEntry]) -> Wiring:
    """What metrics can read. Where a target has a mistake, nothing is known of that."""
    is_known = all(entry.target or entry.name == RECORDED for entry in targets)
    produced = frozenset().union(*(entry.target.provides() for entry in targets if entry.target))
    names = frozenset(entry.name for entry in targets)
    return replace(wiring, columns=wiring.columns if is_known else None, targets=names, produced=produced)
