"""`cases add`: keep a run's cases, without their answers, as regression cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalstack.core.cases import FAULT, FIELDS, OUTPUT_SIDE, Case, Fields, as_text, has_content, is_blank
from evalstack.core.disk.files import shown
from evalstack.core.errors import CaseError, invalid, listed, suggest
from evalstack.core.messages.image_parts import with_image_data
from evalstack.core.messages.turns import before_closing_words
from evalstack.core.overlay import OF_ONE_ANSWER, before_the_answer
from evalstack.core.secrecy.redaction import masked, names_of_secrets
from evalstack.core.templating.operands import column_behind
from evalstack.core.wording import count
from evalstack.datasets.case_file import CaseFile, case_file
from evalstack.datasets.columns import ALIASES, plain
from evalstack.datasets.rows import FROM_CASE, FROM_RUN
from evalstack.registry.connection.store import Store
from evalstack.registry.images import StoredImages
from evalstack.registry.records import StoredRun, StoredStep, metric_steps, target_steps
from evalstack.registry.run_data import cases, runs, scores
from evalstack.reports.cases.matching_cases import matching, refuse_if_pruned
from evalstack.reports.comparisons.comparison import Selection
from evalstack.reports.failures.kinds import stored_kinds

_ORIGIN = ("id", FROM_RUN, FROM_CASE)
_QUESTIONS = ("input", "messages", "turns", "goal")
_MENDED = ("reference", "turn_references", "expected_tool_calls", "expected_state", "relevance")
_OTHER_NAMES_OF_ANSWERS = frozenset(alias for name in OF_ONE_ANSWER for alias in ALIASES.get(name, ()))


@dataclass
class AddedCases:
    """What came of adding cases to a file."""

    file: Path
    run: str
    added: list[str] = field(default_factory=list)  # their ids in the file
    known: int = 0  # cases that the file had already
    notes: list[str] = field(default_factory=list)


def add_cases(
    store_url: str | None,
    name: str,
    file: Path,
    *,
    where: str | None = None,
    kinds: Sequence[str] = (),
    metric: str | None = None,
) -> AddedCases:
    """Add the cases for which `where` holds, those of some kinds of failure, or those that are both."""
    if not where and not kinds:
        raise invalid("cases add", "No cases are chosen.", 'Give --where, such as "exact_match < 1", or --kind.')
    with closing(Store.read(store_url)) as store:
        selection = Selection.named(store, name)
        run = selection.run
        refuse_if_pruned(run)
        matches = matching(store, run, where, selection.target) if where else None
        positions = matches.positions if matches else list(range(run.cases))
        if kinds:
            ids = {case for kind in kinds for case in _of_kind(selection, kind, metric)}
            of_kinds = {row.position for row in cases.groupings(store, run.number) if row.case_id in ids}
            positions = sorted(of_kinds.intersection(positions))
        added = _add(store, run, positions, file)
    if matches and matches.undecided:
        added.notes.append(f"Left out {count(len(matches.undecided), 'case')} without a value that --where reads.")
    return added


def keep_case(store_url: str | None, score_id: int, file: Path) -> AddedCases:
    """Add the one case that a score is about."""
    with closing(Store.read(store_url)) as store:
        if not (found := scores.by_ids(store, [score_id])):
            raise invalid(str(score_id), "There is no such score.")
        refuse_if_pruned(run := runs.by_number(store, found[0].run))
        return _add(store, run, [found[0].position], file)


def _of_kind(selection: Selection, name: str, metric: str | None) -> list[str]:
    """A kind is named as `failures` last showed it: by its name or its number."""
    steps = [step for step in metric_steps(selection.steps) if metric in (None, step.metric)]
    if not (groupings := [found for step in steps if (found := stored_kinds(selection.store, step))]):
        raise invalid("--kind", "These failures have not been grouped.", f"Run `evalstack failures {selection.name}`.")
    every = [(str(number), kind) for found in groupings for number, kind in enumerate(found.kinds, 1)]
    meant = [kind for number, kind in every if name.casefold() in (number, kind.name.casefold())]
    if len(meant) > 1:
        raise invalid("--kind", f"`{name}` fits several kinds.", "Add --metric, or name the run as RUN:TARGET.")
    if not meant:
        raise invalid("--kind", f"There is no kind `{name}`.", suggest(name, (kind.name for _, kind in every)))
    return meant[0].cases


def _add(store: Store, run: StoredRun, positions: list[int], path: Path) -> AddedCases:
    steps, outcome = runs.steps_of(store, run.number), AddedCases(path, run.id)
    chosen = {case.id: case for case in cases.load(store, run.number, positions)}.values()  # one of its trials
    rows = list(_rows(store, run, steps, list(chosen), outcome.notes))
    with case_file(path) as file:
        new = _not_in(file, rows)
        outcome.known = len(rows) - len(new)
        if lacking := sorted({name for row in new for name in row if not file.has_room_for(name)} - set(_ORIGIN)):
            read = {*FIELDS, *(source for step in steps for _, source in step.settings.inputs.values())}
            if needed := [name for name in lacking if name in read]:
                fix = "Add that to its header, or name a .jsonl file."
                raise invalid(shown(path), f"The file has no column for {listed(needed)}. No case was added.", fix)
            outcome.notes.append(f"The file has no column for {listed(lacking)}, so that was left out.")
        if new:
            _give_free_ids(file, new)
            file.append(new)
        if new and not file.has_room_for(FROM_RUN) and not file.has_room_for("id"):
            outcome.notes.append(f"To record where cases came from, give the file `{FROM_RUN}` and `{FROM_CASE}`.")
    outcome.added = [row["id"] for row in new]
    if secrets := names_of_secrets(new):
        outcome.notes.append(f"Markers stand for the secret {listed(sorted(secrets))}. A run puts its value back.")
    return outcome


def _rows(
    store: Store, run: StoredRun, steps: Sequence[StoredStep], chosen: list[Case], notes: list[str]
) -> Iterator[dict[str, Any]]:
    read = {source for step in steps for name, (_, source) in step.settings.inputs.items() if name not in OUTPUT_SIDE}
    answers = _answer_columns(steps) | {"id", "trial"}
    for case in chosen:
        try:
            if not has_content(case.fields):
                raise CaseError("Its text was erased.")
            if FAULT in case.fields:
                raise CaseError(case.fields[FAULT])
            asked = with_image_data(_input_side(case.fields, is_recorded=not target_steps(steps)), StoredImages(store))
        except CaseError as error:
            notes.append(f"The case `{case.id}` was left out. {error}")
            continue
        output = case.fields.get("output")
        kept = {
            name: value
            for name, value in asked.items()
            if name not in answers and name == column_behind(name) and not is_blank(value)
            if name in read or name in FIELDS or not (plain(name) in _OTHER_NAMES_OF_ANSWERS or value == output)
        }
        if kept:
            yield masked({"id": case.id, **kept, FROM_RUN: run.id, FROM_CASE: case.id})
        else:
            notes.append(f"The case `{case.id}` was left out. It has nothing but its answer.")


def _answer_columns(steps: Sequence[StoredStep]) -> set[str]:
    """Recorded contexts are the system's doing. Those of a live run stayed in the data for the target to be given."""
    calling = target_steps(steps).values()
    columns = {name for step in steps for name in (*step.settings.answer_columns, *step.settings.random_labels)}
    if not calling:
        return (columns | OUTPUT_SIDE) - {"messages", "input", "reference"}
    given = {source for step in calling for _, source in step.settings.inputs.values()}
    return (columns - given - {"state", "messages", "contexts", "input", "reference"}) | OF_ONE_ANSWER


def _input_side(case: Fields, *, is_recorded: bool) -> Fields:
    """A target answered the log as it was given it. A recorded answer may stand before the user's closing words."""
    if is_recorded and case.get("messages"):
        question, answer = as_text(case.get("input")), as_text(case.get("output"))
        case = {**case, "messages": before_closing_words(case["messages"], question, answer)}
    return before_the_answer(case)


def _not_in(file: CaseFile, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A case is known by its content, its origin, or its id and question. So one whose reference was mended stays."""
    names = sorted({name for row in rows for name in row if name not in _ORIGIN and file.has_room_for(name)})
    given = [name for name in names if name not in _MENDED]

    def marks(row: Fields) -> set[tuple[str, ...]]:
        origin = {("origin", as_text(row[FROM_RUN]), _case_id(row))} if row.get(FROM_RUN) else set()
        return {("content", *(as_text(row.get(name)).strip() for name in names)), *origin}

    def is_same_question(row: Fields, other: Fields) -> bool:
        """Ids recur from one set of data to the next, and "Summarise this" of another document is another case."""
        both = {name: (as_text(row.get(name)).strip(), as_text(other.get(name)).strip()) for name in given}
        shared = {name: first == second for name, (first, second) in both.items() if first and second}
        return all(shared.values()) and not shared.keys().isdisjoint(_QUESTIONS)

    by_id = defaultdict(list)
    for other in file.rows:
        by_id[_case_id(other)].append(other)
    known, new = {mark for row in file.rows for mark in marks(row)}, []
    for row in rows:
        if known.isdisjoint(own := marks(row)) and not any(is_same_question(row, each) for each in by_id[row["id"]]):
            known |= own
            new.append(row)
    return new


def _case_id(row: Fields) -> str:
    """In the run that the row came from."""
    return as_text(row.get(FROM_CASE)) or as_text(row.get("id")).partition("@")[0]


def _give_free_ids(file: CaseFile, rows: list[dict[str, Any]]) -> None:
    """An id also names the run where it is taken already, or where the file has no other place for that."""
    taken = {as_text(row.get("id")) for row in file.rows}
    for row in rows:
        if row["id"] in taken or not file.has_room_for(FROM_RUN):
            row["id"] = f"{row['id']}@{row[FROM_RUN]}"
