"""The outputs that people have labelled for one judge, from reviews and from columns of the data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from evalstack.core.cases import as_label, as_text
from evalstack.core.results.labels import HUMAN, RaterNames
from evalstack.labels import review
from evalstack.labels.alterations import refuse_altered_labels
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.specs.loader import Stack
from evalstack.specs.wiring import WiredMetric
from evalstack.tasks.judging.labelling import Label, Labelling, field_of


@dataclass(eq=False)
class LabelledOutput:
    """One answer to one case, with all that people have said of it."""

    case: dict[str, Any]
    cluster: str | None = None
    labels: dict[str, float] = field(default_factory=dict)  # by rater
    from_columns: dict[str, Label] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, rater: str, value: float, note: str | None) -> None:
        self.labels[rater] = value
        if note and note not in self.notes:
            self.notes.append(note)


@dataclass
class JudgeLabels:
    """A judge of a spec, with the outputs that are known for it."""

    wired: WiredMetric
    labelling: Labelling
    cluster_field: str | None
    outputs: dict[bytes, LabelledOutput] = field(default_factory=dict)
    by_models: int = 0  # labels that are left out
    raters: RaterNames = field(default_factory=RaterNames)  # a column `Ada` and the reviewer ada are one

    @classmethod
    def read(cls, wired: WiredMetric, stack: Stack, store: Store | None) -> Self | None:
        """None for a metric whose scores people cannot label."""
        if (labelling := Labelling.of_metric(wired.metric, wired.inputs)) is None:
            return None
        judge = cls(wired, labelling, stack.cluster_field)
        if store:
            judge._read_reviews(store, stack.spec.name)
        judge._read_columns(stack)
        return judge

    @property
    def labelled(self) -> list[LabelledOutput]:
        return [output for output in self.outputs.values() if output.labels]

    @property
    def answer_field(self) -> str:
        name = "b" if self.labelling.is_pairwise else "output"
        return field_of(*self.labelling.inputs.get(name, ("field", "output")))

    def output(self, case: dict[str, Any]) -> LabelledOutput:
        """The record of this case's answer, which is new unless the same was seen before."""
        cluster = as_label(case.get(self.cluster_field or "")) or None
        return self.outputs.setdefault(self.labelling.subject(case), LabelledOutput(case, cluster))

    def _read_reviews(self, store: Store, spec: str) -> None:
        if stored := labels.reviewed(store, spec, self.wired.id):
            refuse_altered_labels(store, self.wired.id)
        given = [label for label in stored if self.labelling.is_own_scale(label.scale)]
        items = review.items_by_id(store, [label.score for label in given if label.made_by == HUMAN])
        for label in given:
            if label.made_by != HUMAN:
                self.by_models += 1
            elif label.score in items:
                self.output(items[label.score].case).add(self.raters.spelling(label.rater), label.value, label.note)

    def _read_columns(self, stack: Stack) -> None:
        columns = stack.label_columns.get(self.wired.id, [])
        named = stack.spec.human.notes.get(self.wired.id, [])
        note_columns = [stack.dataset.columns.stored_name(column) or column for column in named]
        for case in recorded_cases(stack) if columns else ():
            given = self.labelling.from_columns(case, columns)
            if stack.spec.human.made_by != HUMAN:
                self.by_models += len(given)
            elif given and (self.answer_field in case or not stack.targets):  # a label is of a recorded output
                note = "\n".join(text for column in note_columns if (text := as_text(case.get(column)).strip()))
                output = self.output(case)
                for rater, label in given.items():
                    output.add(self.raters.spelling(rater), label.value, note)
                    output.from_columns[rater] = label._replace(note=note or None)


def case_ids(outputs: Iterable[LabelledOutput]) -> list[str]:
    """The ids of some outputs' cases, each once."""
    return list(dict.fromkeys(output.case["id"] for output in outputs))


def recorded_cases(stack: Stack) -> Iterator[dict[str, Any]]:
    """The cases of a spec's data, as they stand there."""
    return (dict(case.fields) for case in stack.dataset)
