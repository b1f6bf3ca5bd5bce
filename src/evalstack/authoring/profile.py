"""What kind of data this is, from its first cases."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import fmean, median
from typing import Any, Literal, Self

from evalstack.core.cases import as_label, as_list, as_text, is_blank
from evalstack.core.cells import structure
from evalstack.datasets.columns import OURS
from evalstack.datasets.dataset import Dataset
from evalstack.tasks.numbers import numbers_in
from evalstack.tasks.trajectories import calls_made
from evalstack.tasks.words import words

AnswerKind = Literal["json", "number", "label", "short", "open"]

_LOOKED_AT = 500
_SHORT_WORDS = 5
_MOST = 0.9


@dataclass(frozen=True)
class Profile:
    fields: frozenset[str]  # those that have a value somewhere
    references: AnswerKind | None
    outputs_are_short: bool  # and no sentence around a shorter reference
    share_with_numbers: float  # of the references
    groupings: list[str]  # columns with a few, recurring values

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        columns: dict[str, list[Any]] = defaultdict(list)
        for case in islice(dataset, _LOOKED_AT):
            for name, value in {**case.fields, "tool_calls": calls_made(case.fields)}.items():
                if not is_blank(value) and value != []:
                    columns[name].append(value)
        references = [as_list(value)[0] for value in columns.get("reference", [])]
        short = min(_SHORT_WORDS, _length(references) + 1) if references else _SHORT_WORDS
        return cls(
            frozenset(columns),
            _kind(references) if references else None,
            _length(columns.get("output", [""])) <= short,
            fmean(bool(numbers_in(as_text(text)[:2000])) for text in references) if references else 0,
            [name for name, values in columns.items() if name not in OURS and _are_few(values, 12)],
        )


def _kind(references: list[Any]) -> AnswerKind:
    if fmean(isinstance(structure(value), dict) for value in references) >= _MOST:
        return "json"
    if _length(references) > _SHORT_WORDS:
        return "open"
    if _are_few(references, 100):
        return "label"
    is_number = [len(numbers_in(text)) == 1 and sum(map(str.isalpha, text)) <= 3 for text in map(as_text, references)]
    return "number" if fmean(is_number) >= _MOST else "short"


def _length(values: list[Any]) -> float:
    return median(len(words(as_text(value)[:2000])) for value in values)


def _are_few(values: list[Any], most: int) -> bool:
    distinct = set(map(as_label, values))
    return 1 < len(distinct) <= min(most, len(values) // 3) and max(map(len, distinct)) <= 60
