"""What kind of data this is, from its first cases."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import fmean, median
from typing import Any, Literal, Self

from evalstack.core.cases import as_label, as_list, as_text, is_blank
from evalstack.core.cells import structure
from evalstack.datasets.columns import OURS
from evalstack.datasets.dataset import Dataset
from evalstack.tasks.agents.trajectories import calls_made
from evalstack.tasks.text.answers import marked_answer
from evalstack.tasks.text.numbers import numbers_in, sole_number
from evalstack.tasks.text.words import words

AnswerKind = Literal["json", "number", "expression", "letter", "label", "short", "open"]

_LOOKED_AT = 500
_SHORT_WORDS = 5
_MOST = 0.9
_LETTER = re.compile(r"\(?[A-J]\)?")
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|infty|left|begin)(?![a-z])")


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
    marked = [marked_answer(as_text(value)) for value in references]
    answers = [answer or as_text(value).strip() for answer, value in zip(marked, references, strict=True)]
    if all(map(_LETTER.fullmatch, answers)):
        return "letter"
    if fmean(map(bool, marked)) >= _MOST:  # worked solutions
        return "number" if all(map(sole_number, answers)) else "expression"
    if _length(answers) <= _SHORT_WORDS and any(_LATEX.search(text) and not sole_number(text) for text in answers):
        return "expression"
    if _length(references) > _SHORT_WORDS:
        return "open"
    if _are_few(references, 100):
        return "label"
    is_number = [bool(sole_number(text)) and sum(map(str.isalpha, text)) <= 3 for text in answers]
    return "number" if fmean(is_number) >= _MOST else "short"


def _length(values: list[Any]) -> float:
    return median(len(words(as_text(value)[:2000])) for value in values)


def _are_few(values: list[Any], most: int) -> bool:
    distinct = set(map(as_label, values))
    return 1 < len(distinct) <= min(most, len(values) // 3) and max(map(len, distinct)) <= 60
