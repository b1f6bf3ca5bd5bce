"""Random names in place of those that figures are grouped by: ids, clusters, slices and the labels in counts.

One name always gets the same stand-in, so runs still pair and every figure can be computed as before.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from evalstack.core.phrases import Phrases
from evalstack.registry.erasure.own_cases import STAND_IN_START, PlacedCase

COUNTS_QUOTE_OUTPUTS = ("classification", "entities", "json_fields")

_FREE_TEXT = ("notes", "stopped", "reason", "summary", "why_unused", "when", "signature", "details", "probes")
_LISTS_OF_IDS = ("in_examples", "learnt_cases")  # they are of the spec's other runs
_NO_LABELS = ("", "(unknown)")


@dataclass
class StandIns:
    """The names that must go with a person, and the random ones that take their place."""

    ids: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # by run
    labels: set[tuple[str | None, str]] = field(default_factory=set)  # as `PlacedCase.labels`; only she has them
    counted: dict[int, set[str]] = field(default_factory=dict)  # by step, the labels that only her counts have
    _names: dict[str, str] = field(default_factory=lambda: defaultdict(lambda: STAND_IN_START + token_hex(6)))

    def for_case(self, case: PlacedCase) -> dict[str, Any]:
        """The new id, cluster and slices of one of her cases."""
        slices = case.slices and {column: self._label(column, label) for column, label in case.slices.items()}
        cluster = case.cluster and self._label(None, case.cluster)
        return {"case_id": self._names[case.case_id], "cluster": cluster, "slices": slices}

    def in_counts(self, step: int, counts: Mapping[str, float]) -> dict[str, float]:
        own = self.counted.get(step, ())
        split = ((*_split(name), count) for name, count in counts.items())
        return {start + "\t".join(self._among(label, own) for label in labels): n for start, labels, n in split}

    def in_report(
        self, report: Any, run: int, of_spec: Collection[str], steps: Mapping[Any, int], phrases: Phrases
    ) -> Any:
        """A run's or a calibration's report without her. `steps` has the run's steps by metric and target."""

        def rewritten(name: str, value: Any, beside: Mapping[str, Any]) -> Any:
            if name == "case_id":
                return self._among(value, self.ids.get(run, ()))
            if name in _LISTS_OF_IDS:
                return phrases.removed_from([self._among(case_id, of_spec) for case_id in value])
            if name == "label" and "column" in beside:
                return self._label(beside["column"], value)
            if name == "details":
                own = self.counted.get(steps.get((beside.get("metric"), beside.get("target")), 0), ())
                value = {title: _with_keys(table, lambda key: self._among(key, own)) for title, table in value.items()}
            return phrases.removed_from(value) if name in _FREE_TEXT else walk(value)

        def walk(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: rewritten(name, item, value) for name, item in value.items()}
            return list(map(walk, value)) if isinstance(value, list) else value

        return walk(report)

    def _label(self, column: str | None, label: str) -> str:
        return self._names[label] if (column, label) in self.labels else label

    def _among(self, name: str, own: Collection[str]) -> str:
        return self._names[name] if name in own else name


def labels_in(counts: Iterable[str]) -> set[str]:
    """The labels in names such as `true:refund` and `#seen:city`. A cell of confusion has two, around a tab."""
    return {label for name in counts for label in _split(name)[1]}.difference(_NO_LABELS)


def _split(name: str) -> tuple[str, list[str]]:
    if name.startswith("#") and "\t" in name:
        return "#", name[1:].split("\t")
    start, colon, label = name.partition(":")
    return start + colon, [label]


def _with_keys(value: Any, rename: Callable[[str], str]) -> Any:
    return {rename(key): _with_keys(item, rename) for key, item in value.items()} if isinstance(value, dict) else value
