"""One pass over the rows, which finds every fault in them before any call."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalstack.core import limits
from evalstack.core.cases import FAULT, OUTPUT_SIDE, Fields, as_label, as_text, as_typed, excerpt, is_blank
from evalstack.core.disk.unsaved import READ_ALL_DATA, is_sketching, is_typing, refuse_while_typing
from evalstack.core.errors import InvalidInput, Problem
from evalstack.core.json_values.json_paths import is_too_deep
from evalstack.core.json_values.jsontext import encode
from evalstack.core.limits import PROBLEMS_SHOWN
from evalstack.core.messages import UnknownForm, read_messages
from evalstack.core.secrecy.redaction import masked
from evalstack.core.stored_cases import Record
from evalstack.core.versions import digest
from evalstack.datasets.columns import Columns
from evalstack.datasets.dataset import Dataset
from evalstack.datasets.images import ImageFiles
from evalstack.datasets.layouts import Layouts, mismatches
from evalstack.datasets.nested_fields import NestedFields
from evalstack.datasets.rows import Row
from evalstack.datasets.shapes import read_shapes, uncover_calls
from evalstack.datasets.shared_inputs import told_apart
from evalstack.datasets.source import Source

_FIRST_ROWS = 50
_INPUT_SIDE = ("input", "reference", "expected_tool_calls", "relevance")


@dataclass(frozen=True)
class Reading:
    """How one spec reads its rows."""

    source: Source
    rows: Callable[[], Iterable[Row | Problem]]
    produced: Collection[str] = ()  # fields that targets supply
    outcomes: Collection[str] = ()  # columns about the output, which are no part of a case's identity
    keeps_faulty_rows: bool = False  # as errors: nobody can mend production traffic, and its window must move on
    folder: Path = Path()  # of the images that rows name, where the rows come from no file


def scan(reading: Reading) -> Dataset:
    """Fields are matched to the columns of the first rows. Only if later rows change that, is all read again."""
    rows = iter(reading.rows())
    first = list(islice(rows, _FIRST_ROWS))
    found = dict.fromkeys(name for row in first if isinstance(row, Row) for name in row.values)
    guess = Columns.match(found, reading.source.fields, reading.produced)
    dataset = _Scanner(reading, guess).read(chain(first, rows))
    if _roles(dataset.columns, reading.source) != _roles(guess, reading.source):
        dataset.close()
        return _Scanner(reading, dataset.columns).read(reading.rows())
    return dataset


def _roles(columns: Columns, source: Source) -> object:
    moved = {(field, column) for field, column in columns.moves if field != column}
    return moved, [columns.stored_name(name) for name in (source.cluster or "", *source.slices)]


def _within_typing_limits(rows: Iterable[Row | Problem], dataset: Dataset) -> Iterator[Row | Problem]:
    """The first cases of large data serve a sketch. They serve no check, since a column may come only later."""
    for row in rows:
        size_bytes = dataset.size_bytes + dataset.images.size_bytes
        if len(dataset) >= limits.CASES_WHILE_TYPING or size_bytes >= limits.BYTES_WHILE_TYPING:
            if is_sketching():
                return
            dataset.close()
            refuse_while_typing(READ_ALL_DATA)
        yield row


class _Scanner:
    def __init__(self, reading: Reading, columns: Columns) -> None:
        self.reading, self.columns = reading, columns
        self.cluster = columns.stored_name(reading.source.cluster or "")
        self.slices = {name: columns.stored_name(name) or name for name in reading.source.slices}
        self.ignored = OUTPUT_SIDE | {columns.stored_name(name) for name in reading.outcomes}
        self.images = ImageFiles()
        self.nested = NestedFields(columns, reading.source.fields)
        self.derived: set[str] = set()
        self.seen: set[int] = set()
        self.faulty = 0
        self.occurrences: Counter[bytes] = Counter()
        self.shared_stems: set[str] = set()
        self.slice_values: dict[str, set[str]] = {name: set() for name in self.slices}

    def read(self, rows: Iterable[Row | Problem]) -> Dataset:
        dataset = Dataset(self.columns, self.images)
        problems: list[Problem] = []
        layouts: Layouts = {}
        for row in _within_typing_limits(rows, dataset) if is_typing() else rows:
            try:
                if isinstance(row, Problem):
                    raise InvalidInput(row)
                layouts.setdefault((row.file, tuple(row.values)), row.line)
                if not all(map(is_blank, row.values.values())):
                    dataset.append(self._record_or_fault(row))
            except InvalidInput as error:
                problems += error.problems
                if len(problems) >= PROBLEMS_SHOWN:
                    problems.append(Problem("", "The rest of the data was not read."))
                    break
        found = dict.fromkeys(name for _, names in layouts for name in names)
        columns = Columns.match(found, self.reading.source.fields, self.reading.produced)
        if problems := problems or list(islice(mismatches(layouts, columns, self.reading.produced), PROBLEMS_SHOWN)):
            dataset.close()
            raise InvalidInput(*problems)
        dataset.columns = replace(columns, derived=frozenset(self.derived), unreached=frozenset(self.nested.unreached))
        return told_apart(dataset, self.shared_stems, self._other_columns) if self.shared_stems else dataset

    def _record_or_fault(self, row: Row) -> Record:
        try:
            return self._record(row)
        except InvalidInput as error:
            self.faulty += 1
            is_the_rule = self.faulty > max(PROBLEMS_SHOWN, len(self.seen))
            is_oversliced = any(len(values) > limits.SLICE_VALUES for values in self.slice_values.values())
            if not self.reading.keeps_faulty_rows or is_the_rule or is_oversliced:
                raise
            given_id = excerpt(masked(as_label(row.values.get(self.columns.mapping.get("id", "id")))))
            fault = encode({FAULT: f"The row cannot be read. {error.problems[0].what}"})
            return Record(f"{given_id} (row {row.line})".strip(), 0, None, None, fault)

    def _record(self, row: Row) -> Record:
        case = self.columns.rename(row.values)
        self.nested.observe(row.values, case)
        self.derived.update(read_shapes(case, row, self.columns.mapping))
        if not self.reading.source.traces:  # a trace's messages end at the question
            uncover_calls(case)
        images = self.images.take_from(case, row, self.reading.folder)
        self.derived |= self.images.fields
        cluster = as_label(case.get(self.cluster)) or None if self.cluster else None
        slices = {name: self._slice(row, name, case.get(column)) for name, column in self.slices.items()} or None
        is_repeated = cluster is not None and "trial" in case
        given_id, trial = as_label(case.pop("id", None)), _trial(row, case.pop("trial", None))
        fields = _encoded(row, case)
        # Ids, clusters and slices go into reports and baselines, so a secret in one is hidden from the start.
        case_id = masked(given_id) or self._derived_id(case, images, trial, cluster, is_repeated)
        if (mark := hash((case_id, trial))) in self.seen:
            fix = "Give each case its own id, or number repeats of one case in a `trial` column."
            raise InvalidInput(Problem(row.where, f"The id `{excerpt(case_id)}` is used again.", fix))
        self.seen.add(mark)
        if len(case_id) > limits.ID_CHARACTERS:
            raise InvalidInput(Problem(row.where, f"The id is over the limit of {limits.ID_CHARACTERS} characters."))
        cluster, slices = masked((cluster, slices)) if cluster or slices else (None, None)
        return Record(case_id, trial, cluster, slices, fields)

    def _derived_id(
        self, case: dict[str, Any], images: list[str], trial: int, cluster: str | None, is_repeated: bool
    ) -> str:
        """From the input side alone, so that the cases of two runs pair although their outputs differ."""
        given = {name: value for name, value in case.items() if not is_blank(value)}
        if "input" not in given and "messages" in given:
            given["input"] = next(iter(_said_by_user(given["messages"])), "")
        names = _INPUT_SIDE if "input" in given or is_repeated else given.keys() - self.ignored
        side = {name: as_text(given[name]) for name in names if name in given}
        side |= {"images": as_text(images)} if images else {}
        stem = digest(encode([side, cluster], canonical=True))[:6]
        self.occurrences[key := stem + b"%d" % trial] += 1
        if self.occurrences[key] == 2:
            self.shared_stems.add(stem.hex())
        return f"{stem.hex()}-{self.occurrences[key]}"

    def _other_columns(self, case: Fields) -> dict[str, str]:
        """What may tell apart rows with one input: no outcome, but what the user said and what a target is given."""
        given = {name: value for name, value in case.items() if not is_blank(value)}
        ignored = self.ignored - {"contexts", "messages"} if self.reading.produced else self.ignored
        others = {name: as_text(given[name]) for name in given.keys() - ignored - set(_INPUT_SIDE)}
        if "messages" in given:
            others.setdefault("messages", as_text(_said_by_user(given["messages"])))
        return others

    def _slice(self, row: Row, name: str, value: Any) -> str:
        self.slice_values[name].add(label := as_label(value))
        if len(self.slice_values[name]) == limits.SLICE_VALUES + 1:
            what = f"The slice `{name}` has over {limits.SLICE_VALUES:,} values."
            raise InvalidInput(Problem(row.where, what, "Slice by a column that groups the cases."))
        return label


def _said_by_user(log: Any) -> list[str]:
    """A log that cannot be read is the error of whichever metric reads it, and still needs an id."""
    try:
        return [message.text for message in read_messages(log) if message.role == "user"]
    except UnknownForm:
        return [as_text(log)]


def _trial(row: Row, value: Any) -> int:
    if is_blank(value):
        return 0
    number = as_typed(value)
    if type(number) not in (int, float) or not 0 <= number < 2**31 or number % 1:
        fix = "If the column means something else, rename it."
        raise InvalidInput(Problem(row.where, f"`trial` is `{excerpt(as_text(value))}`, not a whole number.", fix))
    return int(number)


def _encoded(row: Row, case: dict[str, Any]) -> bytes:
    too_deep = InvalidInput(Problem(row.where, limits.TOO_DEEP))
    try:
        fields = encode(case)
    except (TypeError, RecursionError):
        raise too_deep from None
    if fields.count(b"[") + fields.count(b"{") > limits.NESTING and is_too_deep(case):
        raise too_deep
    for name, value in case.items() if len(fields) > limits.FIELD_CHARACTERS else ():
        if len(as_text(value)) > limits.FIELD_CHARACTERS:
            what = f"`{name}` is over the limit of {limits.FIELD_CHARACTERS:,} characters."
            raise InvalidInput(Problem(row.where, what))
    return fields
