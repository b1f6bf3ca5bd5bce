"""Outputs that are labels, or lists of labelled spans."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from pydantic import Field

from evalstack.core.cases import Fields, as_text, excerpt, is_blank
from evalstack.core.errors import CaseError, Skip
from evalstack.core.json_values.cells import items, structure
from evalstack.core.options import Texts
from evalstack.core.results.scores import Score
from evalstack.tasks.metric import Metric, Totals
from evalstack.tasks.text.answers import marked_answer
from evalstack.tasks.text.extraction import json_within
from evalstack.tasks.text.words import f1, normalized, ratio

UNKNOWN = "(unknown)"
_WRAPPERS = {"**": "**", "__": "__", "*": "*", "`": "`", '"': '"', "'": "'", "[": "]", "(": ")", "<": ">"}
_WRAPPERS |= {"_": "_", "$": "$", "「": "」", "\\text{": "}", "\\textbf{": "}"}
_INTRODUCTION = re.compile(
    r"""(?:\#+\ )?(?P<opened>[*_]*)(?:the\ )?(?:final\ |correct\ |predicted\ )?
    (?:(?:labels?|category|categories|class|classification|intent|sentiment)(?P<closed>[*_]*)(?::(?=[*_]*\s)|\ is\b:?)
      | (?:answer|答案)(?P<closed_too>[*_]*)(?::|\ is\b:?))""",
    re.VERBOSE,
)
_LONGEST_LABEL = 100
_TEXT_KEYS = ("text", "value", "word", "name", "span", "entity")
_OFFSET_KEYS = (("start", "end"), ("start_char", "end_char"), ("start_offset", "end_offset"))
_TYPE_KEYS = ("type", "label", "entity_type", "entity_group", "category", "tag", "entity")


class Classification(Metric):
    """Accuracy, with precision, recall and F1 by class, their averages, MCC and the confusion matrix.

    Letter case is ignored, and a label is read from quotes, brackets, bold or a line such as `Answer: D`. An output
    that is no known label is wrong, and is counted as `unknown`. Where the reference is a list, a case has several
    labels and is right only with all.
    """

    name = "classification"
    revision = 2
    labels: Texts = Field([], description="The known labels. By default, those that occur as references.")
    multi_label: bool = Field(False, description="Also read text such as `billing, refund` as several labels.")

    def score(self, case: Fields) -> Score:
        is_multiple = self.multi_label or isinstance(structure(case["reference"]), list)
        true, given = (self._labels(case[field], is_multiple) for field in ("reference", "output"))
        if self._declared and not true <= self._declared:
            raise Skip(f"The reference `{min(true - self._declared)}` is not among `labels`.")
        shown = {label if self._may_be_known(label) or label in true else UNKNOWN for label in given}
        counts = Counter([*(f"true:{label}" for label in true), *(f"given:{label}" for label in shown)])
        counts.update(f"hit:{label}" for label in true & given)
        counts["given"] = len(given)
        counts.update(dict.fromkeys((f"true:{label}" for label in shown & self._declared), 0))  # makes it known
        if len(true) == len(given) == 1 or not is_multiple:
            counts[f"#{min(true)}\t{min(shown)}"] = 1
        else:
            counts["several"] = 1
        reason = f'Got "{excerpt(", ".join(sorted(given)))}", expected "{", ".join(sorted(true))}".'
        return Score(float(true == given), None if true == given else reason, counts=counts)

    @cached_property
    def _declared(self) -> set[str]:
        return set(map(_label, self.labels))

    def _may_be_known(self, label: str) -> bool:
        return label in self._declared if self._declared else 0 < len(label) <= _LONGEST_LABEL

    def _labels(self, value: Any, is_multiple: bool) -> set[str]:
        if not is_multiple:
            return {_label(value)}
        listed = structure(value)
        parts = items(listed if isinstance(listed, list) else _bare(_answer_in(as_text(value)).replace("\n", ",")))
        return set(map(_label, parts)) - {""}

    @classmethod
    def figured(cls, names: Sequence[str]) -> list[str]:
        known = _classes(names)
        wanted = {"given", "several", *(f"{side}:{label}" for label in known for side in ("hit", "true", "given"))}
        return [name for name in names if name in wanted]

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        classes = [_counts_of(totals, label) for label in _classes(totals)]
        hits, true, known = (sum(counts[part] for counts in classes) for part in range(3))
        occurring = sum((counts[1] + counts[2] > 0) * 1 for counts in classes)
        each = [_rates(*counts) for counts in classes]
        figures = {
            f"macro_{name}": ratio(sum(rates[name] for rates in each), occurring)
            for name in ("f1", "precision", "recall")
        }
        figures["micro_f1"] = _rates(hits, true, totals["given"])["f1"]
        figures["weighted_f1"] = ratio(
            sum(rates["f1"] * counts[1] for rates, counts in zip(each, classes, strict=True)), true
        )
        if "several" not in totals:
            chance = sum(counts[1] * counts[2] for counts in classes)
            given_spread = true**2 - sum(counts[2] ** 2 for counts in classes) - (true - known) ** 2
            true_spread = true**2 - sum(counts[1] ** 2 for counts in classes)
            figures["mcc"] = ratio(hits * true - chance, (given_spread * true_spread) ** 0.5)
        return figures

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        classes = _table(totals)
        confusion: dict[str, Counter[str]] = defaultdict(Counter)
        for name in sorted(name for name in totals if name[0] == "#" and "several" not in totals):
            true, _, given = name[1:].partition("\t")
            confusion[true][given if given in classes else UNKNOWN] += int(totals[name])
        unknown = totals["given"] - sum(_counts_of(totals, label)[2] for label in classes)
        return {
            "unknown": int(unknown),
            "classes": classes,
            "confusion": {true: dict(row) for true, row in confusion.items()},
        }


def _label(value: Any) -> str:
    text = _bare(_answer_in(as_text(value)))
    return text.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", text) else text


def _answer_in(text: str) -> str:
    """The marked answer, or the one line of several that gives a label; else the whole text."""
    if marked := marked_answer(text):
        return marked
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("```")]
    if len(lines) < 2:
        return lines[0] if lines else text
    given = {_bare(line) for line in lines if _after_introduction(normalized(line, "default"))}
    return given.pop() if len(given) == 1 else text


def _bare(text: str) -> str:
    """A label without what introduces or encloses it, in whichever order they come."""
    text = normalized(text, "default")
    for _ in range(5):
        if not (inner := _after_introduction(text) or _unwrapped(text)):
            break
        text = normalized(inner, "default")
    return text


def _after_introduction(text: str) -> str:
    if not (found := _INTRODUCTION.match(text)):
        return ""
    rest, emphasis = text[found.end() :], "" if found["closed"] or found["closed_too"] else found["opened"]
    return (rest.removeprefix(emphasis) if rest.startswith(emphasis) else rest.removesuffix(emphasis)).strip()


def _unwrapped(text: str) -> str:
    for opening, closing in _WRAPPERS.items():
        if text.startswith(opening) and text.endswith(closing):
            inner = text[len(opening) : -len(closing)]
            return "" if opening in inner else inner
    return ""


def _classes(names: Sequence[str] | Totals) -> list[str]:
    return sorted(name.removeprefix("true:") for name in names if name.startswith("true:"))


def _counts_of(totals: Totals, label: str) -> tuple[Any, Any, Any]:
    return totals.get(f"hit:{label}", 0), totals.get(f"true:{label}", 0), totals.get(f"given:{label}", 0)


def _rates(hits: Any, true: Any, given: Any) -> dict[str, Any]:
    precision, recall = ratio(hits, given), ratio(hits, true)
    return {"precision": precision, "recall": recall, "f1": f1(precision, recall)}


def _table(totals: Totals) -> dict[str, dict[str, Any]]:
    counted = {label: _counts_of(totals, label) for label in _classes(totals)}
    return {label: _rates(*counts) | {"support": int(counts[1])} for label, counts in counted.items()}


class Entities(Metric):
    """Micro F1 of the entities found, with precision and recall, in all and by type.

    Both sides are lists of `{"text": ..., "type": ...}`, of pairs or of plain texts, or a mapping from type to texts.
    An entity is right when text and type are, whatever their letter case, and each matches once. Offsets are ignored.
    An output that is not JSON, or gives offsets without their text, counts as one wrong entity.
    """

    name = "entities"
    revision = 2
    is_corpus = True

    def score(self, case: Fields) -> Score:
        if isinstance(expected := structure(case["reference"]), str):
            raise Skip("The reference is not a list of entities.")
        try:
            true = Counter(_entities(expected))
        except _OnlyOffsets:
            raise CaseError("An entity of the reference has offsets but no text. Add its `text`.") from None
        try:
            output = structure(case["output"])
            given = Counter(_entities([] if is_blank(output) else json_within(output)))
        except _OnlyOffsets:
            given = Counter([("(no text)", UNKNOWN)])
        except ValueError:
            given = Counter([("(not JSON)", UNKNOWN)])
        hits = true & given
        counts = Counter({"hit": hits.total(), "true": true.total(), "given": given.total()})
        for side, found in (("hit", hits), ("true", true), ("given", given)):
            counts.update(f"#{side}:{kind}" for _, kind in found.elements())
        faults = {"Missed": true - given, "Wrong": given - true}
        reason = " ".join(f"{word}: {_listed(found)}." for word, found in faults.items() if found)
        return Score(float(self.figures(counts)["value"]), reason or None, counts=counts)

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        rates = _rates(totals["hit"], totals["true"], totals["given"])
        return {"value": rates.pop("f1") + (totals["true"] + totals["given"] == 0), **rates}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        by_type = {name[1:]: total for name, total in totals.items() if name[0] == "#" and not name.endswith(":")}
        return {"types": _table({f"true:{name.partition(':')[2]}": 0 for name in by_type} | by_type)}


class _OnlyOffsets(Exception):
    """An entity is given by where it stands, so that its text is not known."""


def _entities(value: Any, kind: Any = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        text_key = next((key for key in _TEXT_KEYS if isinstance(value.get(key), str | int | float)), None)
        type_key = next((key for key in _TYPE_KEYS if key in value and key != text_key), None)
        if text_key and (type_key or text_key == "text"):
            yield from _entities(value[text_key], value[type_key] if type_key else kind)
        elif any(type(value.get(start)) is int and type(value.get(end)) is int for start, end in _OFFSET_KEYS):
            if not text_key or text_key in _TYPE_KEYS:
                raise _OnlyOffsets
            yield from _entities(value[text_key], kind)
        else:
            for key, found in value.items():
                yield from _entities(found, "" if key == "entities" else key)
    elif isinstance(value, list):
        for item in map(_without_offsets, value):
            is_pair = isinstance(item, list) and len(item) == 2
            yield from _entities(*item) if is_pair else _entities(item, kind)
    elif not is_blank(value):
        yield normalized(as_text(value), "default"), excerpt(as_text(kind).upper(), _LONGEST_LABEL)


def _without_offsets(item: Any) -> Any:
    """`["Lima", "LOC", 0, 4]` and `["Lima", 0, 4, "LOC"]` as a pair of text and type."""
    if not isinstance(item, list) or sum(type(part) is int for part in item) != 2:
        return item
    texts = [part for part in item if isinstance(part, str)]
    if len(item) == 3 and texts:
        raise _OnlyOffsets
    return texts if len(item) == 4 and len(texts) == 2 else item


def _listed(entities: Counter[tuple[str, str]]) -> str:
    return ", ".join(f"{excerpt(text, 40)} ({kind})".removesuffix(" ()") for text, kind in list(entities)[:5])
