"""Where each name that a metric reads comes from: a column, a target's output or another metric."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

from evalstack.core.cases import MEASURED, RECORDED
from evalstack.core.errors import listed, suggest
from evalstack.core.templating import templates
from evalstack.core.templating.operands import operand_column
from evalstack.datasets.columns import OURS, Columns, plain
from evalstack.specs.checker import Checker, Place
from evalstack.specs.entries import Entry
from evalstack.specs.number_uses import operands
from evalstack.tasks.composite import Composite
from evalstack.tasks.judging.blend import Blend
from evalstack.tasks.metric import Layer, Metric, Need
from evalstack.tasks.metrics.agent import COMPLETION, Efficiency


class Input(NamedTuple):
    """The source of one name that a metric or a target reads."""

    kind: Literal["field", "score", "output"]
    name: str  # of the stored field, the metric or the target


@dataclass(frozen=True)
class WiredMetric:
    """A metric, with the source of each name that it and its `when` read."""

    metric: Metric
    layer: Layer
    where: str
    inputs: Mapping[str, Input]  # all that the metric sees, and so all that its cache key covers
    condition: Mapping[str, Input]
    signals: Mapping[str, Input] = field(default_factory=dict)  # of its screen

    @property
    def id(self) -> str:
        return self.metric.label

    @property
    def waits_for(self) -> list[str]:
        """The ids of the metrics that it, its `when` or its screen reads."""
        return sorted({*self.sources("score"), *(name for kind, name in self.signals.values() if kind == "score")})

    def sources(self, kind: str) -> list[str]:
        """The names of the fields, the metrics or the targets that it reads, by the `kind` of input."""
        return sorted({name for of, name in (*self.inputs.values(), *self.condition.values()) if of == kind})


@dataclass(frozen=True)
class Wiring:
    """Connects the names that metrics and targets read to their sources, and reports those that have none."""

    checker: Checker
    columns: Columns | None  # None where the data could not be read, so that nothing is known of it
    metric_ids: frozenset[str]
    targets: frozenset[str] = frozenset()
    produced: frozenset[str] = frozenset()

    def wire(self, entries: Iterable[Entry]) -> list[WiredMetric]:
        """The metrics, each after those that it reads."""
        wired = {entry.id: self._wire(entry, entry.metric) for entry in entries if entry.metric}
        wired = {name: _with_renamed_completion(each, wired) for name, each in wired.items()}
        order: dict[str, None] = {}
        graph = {name: metric.waits_for for name, metric in wired.items()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            what = f"These metrics wait for each other: {' -> '.join(cycle)}."
            self.checker.add(wired[cycle[0]].where, what, "Remove one of the references.")
            return list(wired.values())

        def visit(name: str) -> None:
            if name in wired and name not in order:
                for earlier in graph[name]:
                    visit(earlier)
                order[name] = None

        for name in wired:
            visit(name)
        for name in order:
            wired[name] = _on_versions_of_parts(wired[name], wired)
        return [wired[name] for name in order]

    def field(self, name: str) -> Input | None:
        """The column or the target's field of this name, if there is one."""
        stored = name if self.columns is None or name in self.produced else self.columns.stored_name(name)
        return Input("field", stored) if stored else None

    def lacks(self, place: Place, reader: str, name: str, others: Iterable[str] = ()) -> None:
        """Report that `reader` reads a name that has no source, and suggest the nearest that has."""
        found = self.columns.found if self.columns else ()
        fix = suggest(name, [*found, *self.produced, *others])
        if name in OURS:
            fix = f"The columns are: {listed(found)}. Name yours with `fields: {{{name}: your_column}}`."
        self.checker.add(place, f"{reader} reads `{name}`, which the data lacks.", fix)

    def _wire(self, entry: Entry, metric: Metric) -> WiredMetric:
        templated = {
            name: entry.place / key for key, value in metric.templated.items() for name in templates.names_in(value)
        }
        needs: list[Need] = [*metric.required(), *sorted(templated)]
        names = [name for need in (*needs, *metric.optional()) for name in _choices(need)]
        inputs = {name: found for name in names if (found := self._input(metric, name))}
        for name, source in metric.compared().items():
            if name not in inputs:
                self.lacks(entry.place / name, f"`{entry.id}`", source, self.targets)
        for name, column in metric.fields.items():
            if name not in names:
                self.checker.add(
                    entry.place / "fields" / name, f"`{entry.id}` reads no `{name}`.", suggest(name, names)
                )
            elif name not in inputs:
                self.lacks(entry.place / "fields" / name, f"`{entry.id}`", column)
        for need in needs:
            name = _choices(need)[0]
            if not any(choice in inputs or choice in metric.fields | metric.compared() for choice in _choices(need)):
                prompt = next((key for key, prompt in metric.prompts().items() if name in prompt.names), name)
                self.lacks(templated.get(name, entry.place / prompt), f"`{entry.id}`", name)
        for name in metric.blank_options() if self.columns else ():
            if self.field(name):
                what = (
                    f"`{name}` has a default, and so is an option: `{entry.id}` would not get the column of that name."
                )
                fix = f"To read the column, remove the default. Otherwise set `{name}` here."
                self.checker.add(entry.place, what, fix)
        self._refuse_output_as_its_own_reference(entry, metric, inputs)
        condition, signals = self._condition(entry, metric), self._signals(entry, metric)
        return WiredMetric(metric, entry.layer, str(entry.place), inputs, condition, signals)

    def _refuse_output_as_its_own_reference(self, entry: Entry, metric: Metric, inputs: Mapping[str, Input]) -> None:
        """Many data sets call the correct answer `answer`, which is also a name of the output."""
        may_be_gold = not (metric.lineage.judge and self.field("reference"))  # or else it is quoted to a judge
        for name, source in inputs.items():
            column = metric.fields.get(name, name)
            is_expected = name == "reference" or (name != "output" and plain(column) == "answer" and may_be_gold)
            if is_expected and source == inputs.get("output"):
                what = f"`{column}` is also the output that `{entry.id}` scores, so that would be compared with itself."
                fix = f"Under `dataset`, name both columns: `fields: {{output: your_column, reference: {column}}}`."
                self.checker.add(entry.place, what, fix)

    def _signals(self, entry: Entry, metric: Metric) -> dict[str, Input]:
        signals: dict[str, Input] = {}
        for name in metric.screen:
            if name in self.metric_ids and name != entry.id:
                signals[name] = Input("score", name)
            elif (column := self.field(name)) and column.name in OURS and column.name not in MEASURED:
                what = f"`{name}` is text, and a screen reads numbers."
                self.checker.add(entry.place / "screen", what, "Name a metric that scores it, such as `token_f1`.")
            elif column:
                as_numbers = operand_column(column.name, "number")
                is_rewritten = self.columns and name not in self.produced and as_numbers in self.columns.names
                signals[name] = Input("field", as_numbers) if is_rewritten else column
            elif name == entry.id:
                self.checker.add(entry.place / "screen", f"`{name}` cannot be a signal of its own screen.")
            elif self.columns:
                what = f"`screen` names `{name}`, which is neither a metric of this spec nor a column."
                known = [*(self.metric_ids - {entry.id}), *self.columns.found, *self.produced]
                self.checker.add(entry.place / "screen", what, suggest(name, known))
        return signals

    def _input(self, metric: Metric, name: str) -> Input | None:
        source = metric.compared().get(name) or metric.fields.get(name, name)
        if name in metric.compared() and source in self.targets:
            return self.field("output") if source == RECORDED else Input("output", source)
        is_score = source in self.metric_ids and source != metric.label and source not in OURS
        if isinstance(metric, Composite):
            return Input("score", source)
        return self.field(source) or (Input("score", source) if is_score else None)

    def _condition(self, entry: Entry, metric: Metric) -> dict[str, Input]:
        inputs: dict[str, Input] = {}
        for name in sorted(name for name in self.metric_ids if not name.isidentifier() and name in (metric.when or "")):
            fix = "Give that metric an `id` of letters, digits and `_`."
            self.checker.add(entry.place / "when", f"`{name}` cannot stand in an expression.", fix)
            return inputs
        for name in sorted(templates.condition_names(metric.when)) if metric.when else ():
            column = self.field(name)
            if name in self.metric_ids and not (name == entry.id and column):
                inputs[name] = Input("score", name)
            elif column:
                inputs[name] = self._operand(column, name, metric.when or "")
            else:
                self.lacks(entry.place / "when", "`when`", name, self.metric_ids)
        return inputs

    def _operand(self, column: Input, name: str, condition: str) -> Input:
        """A column that is not written in plain numbers has its values beside it."""
        beside = (operand_column(column.name, use.use) for use in operands(condition) if use.name == name)
        found = self.columns.names if self.columns and name not in self.produced else ()
        return next((Input("field", each) for each in beside if each in found), column)


def _with_renamed_completion(each: WiredMetric, wired: Mapping[str, WiredMetric]) -> WiredMetric:
    """`efficiency` reads the spec's first `task_completion`, also where that has an id of its own."""
    if not isinstance(each.metric, Efficiency) or each.metric.completed or COMPLETION in each.inputs:
        return each
    first = next((name for name, other in wired.items() if other.metric.name == COMPLETION), None)
    return replace(each, inputs={**each.inputs, COMPLETION: Input("score", first)}) if first else each


def _on_versions_of_parts(wired: WiredMetric, others: Mapping[str, WiredMetric]) -> WiredMetric:
    """A blend's version covers those of the metrics that it weighs, and a composite's those of its parts."""
    metric = wired.metric
    versions = {
        name: others[source].metric.lineage.own.hash
        for name, (kind, source) in wired.inputs.items()
        if kind == "score" and source in others
    }
    if isinstance(metric, Composite) and versions.keys() == metric.fields.keys():
        return replace(wired, metric=metric.changed(parts=[versions[part] for part in metric.fields]))
    if isinstance(blend := getattr(metric, "blend", None), Blend):
        return replace(wired, metric=metric.changed(blend=blend.on_versions(versions)))
    return wired


def _choices(need: Need) -> tuple[str, ...]:
    return (need,) if isinstance(need, str) else need
