"""What kind of data this is, from its first cases."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import fmean, median
from typing import Any, Literal, Self

from evalstack.core.cases import Fields, as_label, as_list, as_text, as_typed, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.messages import ToolCall, messages_to_show
from evalstack.datasets.columns import OURS, plain
from evalstack.datasets.dataset import Dataset
from evalstack.tasks.agents.trajectories import calls_made
from evalstack.tasks.text.answers import marked_answer, stated_answer
from evalstack.tasks.text.numbers import numbers_in, sole_number
from evalstack.tasks.text.words import words

AnswerKind = Literal["json", "number", "expression", "letter", "label", "short", "open"]

LOOKED_AT = 500
_SHORT_WORDS = 5
_MOST = 0.9
_LETTER = re.compile(r"\(?[A-J]\)?")
_SCORE_NAME = re.compile(
    r"score|rating|verdict|grade[dr]|^grade$|judg|metric|reason|success|pass(ed)?$|^result$|correct(ness)?$|^acc|_acc"
    r"|faithful|relevanc|precision|recall|similarity|hallucinat|toxicity|coherence|fluency|helpful|grounded"
    r"|rouge|bleu|(^|_)(f1|em)$|exact_match|human_|annotat"
)
_CHOICE_LISTS = ("choices", "options", "endings", "answer_choices")
_CHOICE_COLUMN = re.compile(r"[a-j]|(option|choice|op)_?[a-j\d]")
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|infty|left|begin)(?![a-z])")


@dataclass(frozen=True)
class Profile:
    """What the first cases show of a data set, from which metrics are proposed."""

    fields: frozenset[str]  # those that have a value somewhere
    references: AnswerKind | None
    outputs_are_short: bool  # and no sentence around a shorter reference
    share_with_numbers: float  # of the references
    groupings: list[str]  # columns with a few, recurring values, that are no scores
    choices: list[str]  # of a multiple-choice question: one column with a list, or a column for each
    first_index: int | None  # where references number the choices
    has_answers: bool
    usual_words: float  # of an answer or, without answers, of a reference

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        columns: dict[str, list[Any]] = defaultdict(list)
        for case in islice(dataset, LOOKED_AT):
            for name, value in {**case.fields, "tool_calls": _calls_if_readable(case.fields)}.items():
                if not is_blank(value) and value != []:
                    columns[name].append(value)
        references = [as_list(value)[0] for value in columns.get("reference", [])]
        short = min(_SHORT_WORDS, _length(references) + 1) if references else _SHORT_WORDS
        listed = [name for name in columns if plain(name) in _CHOICE_LISTS][:1]
        apart = [name for name in columns if _CHOICE_COLUMN.fullmatch(plain(name))]
        choices = listed or (apart if len(apart) > 2 else [])
        options = [structure(value) for name in listed for value in columns[name]]
        first_index = _first_index(references) if choices else None
        is_exam = (first_index is not None or _are_among(references, options)) and not _are_numbers(
            columns.get("output")
        )
        kind = "letter" if is_exam else _kind(references) if references else None
        if kind == "label" and any(len(as_list(value)) > 1 for value in columns["reference"]):
            kind = "short"  # several spellings of one answer, where questions recur
        return cls(
            frozenset(columns),
            kind,
            _length(columns.get("output", [""])) <= short,
            fmean(bool(numbers_in(as_text(text)[:2000])) for text in references) if references else 0,
            [name for name, values in columns.items() if name not in (*OURS, *choices) and _is_grouping(name, values)],
            choices,
            first_index,
            not columns.keys().isdisjoint({"output", "tool_calls", "retrieved_ids"})
            or _end_in_answers(columns.get("messages")),
            _length(columns.get("output") or references or [""]),
        )


def is_score_name(name: str) -> bool:
    """Whether a column's name suggests an earlier score."""
    return bool(_SCORE_NAME.search(plain(name)))


def _calls_if_readable(case: Fields) -> list[ToolCall]:
    """A log that cannot be read is the error of whichever metric reads it, and must not stop advice."""
    try:
        return calls_made(case)
    except CaseError:
        return []


def _is_grouping(name: str, values: list[Any]) -> bool:
    """Figures by an old score would only say that good answers score well."""
    if is_score_name(name) or any(isinstance(value, dict | list) for value in values) or not _are_few(values, 12):
        return False
    typed = list(map(as_typed, values))
    numbers = [value for value in typed if type(value) in (int, float)]
    is_fraction = len(numbers) >= len(typed) / 2 and (max(numbers) <= 1 or any(number % 1 for number in numbers))
    is_outcome = {as_label(value).lower() for value in values} <= {"pass", "fail", "passed", "failed", "error"}
    return not is_outcome and (not is_fraction or plain(name).startswith(("is_", "has_")))


def _end_in_answers(chats: list[Any] | None) -> bool:
    return any(turn.role == "assistant" for chat in chats or () for turn in messages_to_show(chat)[-1:])


def _are_numbers(values: list[Any] | None) -> bool:
    return bool(values) and all(type(as_typed(value)) is int for value in values or ())


def _are_among(references: list[Any], options: list[Any]) -> bool:
    """Whether each reference is the text of one of its choices. A number is not taken for one."""
    if not references or len(references) != len(options) or _are_numbers(references):
        return False
    return all(isinstance(each, list) and value in each for value, each in zip(references, options, strict=True))


def _first_index(references: list[Any]) -> int | None:
    """Counting starts at 0, as in most data sets, unless many references never have it."""
    if not _are_numbers(references) or not 0 <= (lowest := min(map(as_typed, references))) <= 9:
        return None
    return int(lowest > 0 and len(references) >= 20) if max(map(as_typed, references)) <= 10 else None


def _kind(references: list[Any]) -> AnswerKind:
    if fmean(isinstance(structure(value), dict) for value in references) >= _MOST:
        return "json"
    marked = [marked_answer(as_text(value)) for value in references]
    answers = [answer or as_text(value).strip() for answer, value in zip(marked, references, strict=True)]
    if all(map(_LETTER.fullmatch, answers)):
        return "letter"
    if fmean(map(bool, marked)) >= _MOST:  # worked solutions
        return "number" if all(map(sole_number, filter(None, marked))) else "expression"
    stated = (mark or stated_answer(as_text(value)) or "" for mark, value in zip(marked, references, strict=True))
    if fmean(bool(sole_number(text)) and len(text.split()) <= _SHORT_WORDS for text in stated) >= _MOST:
        return "number"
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
