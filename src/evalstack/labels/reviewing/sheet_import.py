"""Review sheets that people have filled in, read back as labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalstack.core.cases import as_text, excerpt
from evalstack.core.disk.files import shown
from evalstack.core.errors import InvalidInput, Problem, invalid
from evalstack.core.results.labels import HUMAN, RaterNames
from evalstack.datasets.columns import plain
from evalstack.datasets.readers.files import read_file
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source
from evalstack.labels.review import Item, items_by_name
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.tasks.judging.labelling import Label

_LABEL_COLUMN = re.compile(r"label\b[\s:(\[-]*(.*?)[)\]]?|(.+?)(?:'s)? label", re.IGNORECASE)
_NO_RATER = re.compile(r"(note|comment|remark|reason|rationale|explanation|confidence|date|time|id)s?", re.IGNORECASE)
_NOTE = r"(?:note|comment|remark|reason|rationale|explanation)s?"
_NOTE_COLUMN = re.compile(rf"(?:label )?{_NOTE}\b[\s:(\[-]*(.*?)[)\]]?|(.+?)(?:'s)? {_NOTE}", re.IGNORECASE)
_PROBLEMS_LISTED = 20


@dataclass(frozen=True)
class SheetImport:
    """What importing some sheets did."""

    added: int
    known: int  # labels that the store had already
    blank: int  # rows without a label
    raters: list[str]
    judges: dict[str, str]  # of the labelled scores: by judge version, a name such as tone@3
    chosen: list[Item]  # those that were picked by an expression
    runs: list[StoredRun]  # whose queues were labelled


def import_sheets(store: Store, paths: Sequence[Path], rater: str | None, made_by: str = HUMAN) -> SheetImport:
    """Store the labels of filled review sheets: all of them or, where any cell cannot be read, none."""
    rows = [(row, rater or path.stem) for path in paths for row in _rows(path.absolute())]
    named = [as_text(row.values["item"]).strip().lower() for row, _ in rows]
    items = items_by_name(store, named)
    problems, blank, raters = [], 0, labels.rater_names(store)
    given: dict[tuple[int, str], tuple[Item, Label]] = {}
    for (row, default), name in zip(rows, named, strict=True):
        item = items.get(name)
        try:
            values = _values(row, item, default, raters)
            blank += not values
            for who, value in values.items():
                assert item
                _, first = given.setdefault((item.score_id, who), (item, value))
                if first.value != value.value:
                    raise ValueError(f"{who} has given this item another label above.")
        except ValueError as error:
            problems.append(Problem(row.where, str(error)))
    if problems:
        raise InvalidInput(*problems[:_PROBLEMS_LISTED], Problem("", "No label was imported."))
    by_spec = defaultdict(list)
    for (_, who), (item, value) in given.items():
        by_spec[item.run.spec].append(item.label(value, who, made_by))
    added = sum(labels.add(store, spec, new) for spec, new in by_spec.items())
    judges = {item.step.judge_version: item.step.label for item, _ in given.values() if item.step.judge_version}
    chosen = [item for item, _ in given.values() if item.is_chosen]
    queues = {item.run.id: item.run for item, _ in given.values() if not item.is_chosen}
    who_labelled = sorted({who for _, who in given})
    return SheetImport(added, len(given) - added, blank, who_labelled, judges, chosen, list(queues.values()))


def _rows(path: Path) -> Iterator[Row]:
    for row in read_file(path, Source(path=path.name, fields={"item": "item", "label": "label", "metric": "metric"})):
        if isinstance(row, Problem):
            raise InvalidInput(row)
        values = {plain(name) if plain(name) in ("item", "rater") else name: cell for name, cell in row.values.items()}
        if "item" not in values or not any(_LABEL_COLUMN.fullmatch(name.replace("_", " ")) for name in values):
            raise invalid(
                shown(path),
                "A review sheet has the columns `item` and `label`.",
                "`evalstack review export` writes one.",
            )
        yield row._replace(values=values)


def _values(row: Row, item: Item | None, default: str, raters: RaterNames) -> dict[str, Label]:
    """By rater, who is named in the label's header (`label Ada`), in the column `rater`, or else by `default`."""
    own = as_text(row.values.get("rater")).strip() or default
    values: dict[str, Label] = {}
    for column, cell in row.values.items():
        if not (header := _LABEL_COLUMN.fullmatch(column.replace("_", " "))) or not as_text(cell).strip():
            continue
        if _NO_RATER.fullmatch(named := header[1] or header[2] or ""):
            continue
        if item is None:
            name = excerpt(as_text(row.values["item"]))
            raise ValueError(f"The item `{name}` is not in this store, or its text was pruned.")
        try:
            given = item.read(cell)
        except ValueError as error:
            raise ValueError(f"In the column `{column}`: {error}") from None
        if given is not None:
            who = raters.spelling(named or own)
            if values.setdefault(who, given._replace(note=_note(row, named or own))).value != given.value:
                raise ValueError(f"{who} has given this item two labels.")
    return values


def _note(row: Row, rater: str) -> str | None:
    """From the columns such as `note`, which speak for the whole row, and `note Ada`."""
    texts = (
        as_text(cell).strip()
        for column, cell in row.values.items()
        if (header := _NOTE_COLUMN.fullmatch(column.replace("_", " ").strip()))
        and (header[1] or header[2] or rater).casefold() == rater.casefold()
    )
    return "\n".join(filter(None, texts)) or None
