"""Which columns a spec reads as numbers."""

from collections.abc import Collection, Iterator, Mapping

from evalstack.core.cases import MEASURED
from evalstack.core.templating import templates
from evalstack.datasets.columns import OURS
from evalstack.datasets.numbers.number_columns import NumberUse, Use
from evalstack.specs.entries import Entry
from evalstack.tasks.metrics.completion import TaskCompletion

_MEASURED: dict[str, Use] = {
    "latency_ms": "latency_ms",
    "first_token_ms": "latency_ms",
    "cost_usd": "cost_usd",
    "tokens": "tokens",
}


def number_uses(entries: Mapping[str, Entry], labels: Collection[str]) -> list[NumberUse]:
    """Each column that a spec's metrics, conditions and labels read as numbers, with what it is read as."""
    uses = [NumberUse(column, "label") for column in labels]
    for entry in entries.values():
        if (metric := entry.metric) is None:
            continue
        if not getattr(metric, "code", None):  # a user's function may mean anything by `tokens`
            measured = (name for name in MEASURED if name in metric.required())
            uses += [NumberUse(metric.fields.get(name, name), _MEASURED[name]) for name in measured]
        if isinstance(metric, TaskCompletion) and metric.field:
            uses.append(NumberUse(metric.field, "outcome"))
        signals = (name for name in metric.screen if name not in entries or name == entry.id)
        uses += [
            NumberUse(name, _MEASURED.get(name, "number")) for name in signals if name in MEASURED or name not in OURS
        ]
        if metric.when:
            uses += [use for use in operands(metric.when) if use.name not in entries or use.name == entry.id]
    return sorted(set(uses), key=lambda use: (-use.largest_threshold, use))  # of two alike, the first counts


def operands(condition: str) -> Iterator[NumberUse]:
    """The columns that a `when` reads, with what each is read as."""
    numeric, thresholds = templates.numeric_names(condition), list(templates.thresholds_in(condition))
    for name in templates.condition_names(condition):
        if name in MEASURED and name in numeric:
            yield NumberUse(name, _MEASURED[name])
        elif name not in OURS:
            largest = max((number for compared, number in thresholds if compared == name), default=0)
            yield NumberUse(name, "number" if name in numeric else "value", largest)
