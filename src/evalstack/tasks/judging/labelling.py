"""What a person's label means, and which output it belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from evalstack.core.cases import Fields, as_list, as_text, as_typed, is_blank
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode
from evalstack.core.results.labels import SHARE
from evalstack.core.results.step_settings import ReviewQuestion, StepSettings
from evalstack.core.secrecy.redaction import masked
from evalstack.core.versions import digest
from evalstack.tasks.judging.judge import Judge
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import Metric

_NO_LABEL = {"n/a", "na", "-", "?", "skip", "nan", "null"}
_TIES = dict.fromkeys(("=", "equal", "same", "both"), "tie")
_JUDGED = ("output", "messages", "contexts", "tool_calls", "a", "b", "images")
_BESIDE = ("id", "trial", "turns_lost", "ended")  # these tell of a case, and are not judged
_REFERENCES = ("reference", "turn_references")
_ANSWER_BYTES = 16  # of a subject. Any further ones are the hash of the judge's other fields


class Label(NamedTuple):
    """A person's verdict on one output."""

    value: float  # from 0 to 1
    scale: str  # on which it was given
    note: str | None = None  # why, in the rater's words


@dataclass(frozen=True)
class Labelling:
    """How people's labels for one judge are read, and which output each belongs to."""

    scale: Scale
    guide: str
    inputs: Mapping[str, Sequence[str]]
    is_pairwise: bool
    is_share: bool
    calls_are_context: bool = False

    @classmethod
    def of(cls, settings: StepSettings) -> Self | None:
        """Of a stored step. None where people cannot label what its metric scores."""
        if (asked := settings.review) is None:
            return None
        scale = Scale.from_content(asked.scale)
        is_pairwise = settings.kind == "pairwise"
        return cls(scale, asked.guide, settings.inputs, is_pairwise, asked.is_share, asked.calls_are_context)

    @classmethod
    def of_metric(cls, metric: Metric, inputs: Mapping[str, Sequence[str]]) -> Self | None:
        """The same as `of` gives once the metric has run."""
        return cls.of(StepSettings(metric.label, (), 1, inputs, kind=metric.name, review=review_question(metric)))

    @property
    def scale_name(self) -> str:
        """A label counts only on the scale on which it was given."""
        return ",".join(self.scale.labels) or f"{self.scale.low}..{self.scale.high}"

    def is_own_scale(self, name: str) -> bool:
        return name == self.scale_name or (self.is_share and name == SHARE)

    def label(self, cell: Any) -> Label | None:
        """As `value`, and with the scale: a share of 0 says more than a "no" does."""
        if (value := self.value(cell)) is None:
            return None
        is_share = self.is_share and type(_number_in(cell)) in (int, float)
        return Label(value, SHARE if is_share else self.scale_name)

    def value(self, cell: Any) -> float | None:
        """From 0 to 1; None where the cell is left open. Raises ValueError where it is not on the scale."""
        text = as_text(cell).strip().lower()
        if not text or (text in _NO_LABEL and text not in map(str.lower, self.scale.labels)):
            return None
        if self.is_pairwise:
            names = {self.inputs[side][1].lower(): side for side in "ab"} | _TIES
            return self.scale.value(text if text in ("a", "b") else names.get(text, text))
        number = _number_in(cell)
        if self.is_share and type(number) is float and 0 <= number <= 1:
            return number
        return self.scale.value(number if type(number) is float else cell)

    def names_a_side(self, cell: Any) -> bool:
        """Whether a label of a comparison is `a` or `b`, which depend on the order shown, unlike a name."""
        return as_text(cell).strip(" *\"'`.\t\r\n").lower() in ("a", "b")

    def from_columns(self, case: Fields, columns: Sequence[str]) -> dict[str, Label]:
        """By rater: each column is one, and so is each place of a list in a cell."""
        cells = {
            f"{column}[{at}]" if isinstance(given, list) else column: cell
            for column in columns
            for given in [structure(case.get(column))]
            for at, cell in enumerate(as_list(given))
        }
        return {rater: label for rater, cell in cells.items() if (label := self.label(cell))}

    def view(self, case: Fields) -> dict[str, Any]:
        """The case under the judge's own names for its fields."""
        return {**case} | {name: case.get(field_of(kind, source)) for name, (kind, source) in self.inputs.items()}

    @property
    def other_fields(self) -> tuple[str, ...]:
        """The case's further fields that the judge reads, such as a policy or a summary. A label is of these too.

        A reference only helps to grade an answer, unless it is itself what the judge grades.
        """
        grades_an_answer = not self.inputs.keys().isdisjoint(("output", "a"))
        known = {*_JUDGED, *_BESIDE, *(_REFERENCES if grades_an_answer else ())}
        read = {source for name, (kind, source) in self.inputs.items() if kind == "field" and name not in known}
        return tuple(sorted(read - {"input"}))

    def subject(self, case: Fields) -> bytes:
        """What was labelled: this answer to this case, and no other."""
        view = self.view(case)
        judged = {name: as_text(view[name]) for name in _JUDGED if name in self.inputs and not is_blank(view[name])}
        if self.calls_are_context:
            judged.pop("tool_calls", None)  # as with the history
        is_dialogue = "turns_taken" in case  # many end on the same words
        if judged.keys() & {"output", "a", "contexts"} and not is_dialogue:
            judged.pop("messages", None)  # whether a judge's prompt shows the history does not change the answer
        answer = digest(encode([case["id"], *masked([as_text(case.get("input")), judged])], canonical=True))
        return subject_with(answer, self.other_fields, case)


def subject_with(subject: bytes, other_fields: Sequence[str], case: Fields) -> bytes:
    """The subject of the same answer, for a judge that reads these further fields of its case."""
    others = {name: as_text(case.get(name)) for name in other_fields}
    return subject[:_ANSWER_BYTES] + (digest(encode(masked(others), canonical=True)) if others else b"")


def review_question(metric: Metric) -> ReviewQuestion | None:
    """What a person is asked in place of this metric, if it is a judge that has a question for people."""
    if isinstance(metric, Judge) and (asked := metric.question()):
        return ReviewQuestion(asked.guide, asked.scale.content(), asked.is_share, metric.calls_are_context)
    return None


def _number_in(cell: Any) -> Any:
    return as_typed(as_text(cell).strip().replace(",", "."))


def field_of(kind: str, source: str) -> str:
    """The field of a case that holds one of a judge's inputs."""
    return f"output of {source}" if kind == "output" else source
