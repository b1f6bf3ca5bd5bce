"""What changed between two runs, from their lineage."""

from collections import Counter
from collections.abc import Iterator, Sequence

import orjson

from evalstack.core.cases import as_text
from evalstack.core.wording import count
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep, target_steps
from evalstack.registry.run_data import cases, runs, scores
from evalstack.reports import history
from evalstack.reports.comparisons.case_keys import CaseKeys
from evalstack.reports.report import Change, Report
from evalstack.stats.intervals import Indices

_CASES_INSPECTED = 2000
_IDS_SHOWN = 5
_FIELDS_SHOWN = 8
_SETTINGS = ("pass_at", "when", "sample", "screen", "lower_is_better")  # in no version, and yet they move a figure
_SIMULATOR = "simulator."


def data_change(store: Store, old: CaseKeys, new: CaseKeys, *, has_text: bool) -> Change:
    """Which cases two runs on other data added, removed or edited and, with `has_text`, in which fields."""
    was, now = old.shared_with(new)
    is_edited = old.keys[was] != new.keys[now]
    edited_from, edited = was[is_edited], now[is_edited]
    groups = {"added": (new, new.rows_besides(now)), "removed": (old, old.rows_besides(was)), "changed": (new, edited)}
    lines = [
        f"{count(len(rows), 'case')} {how}: {_first_ids(side, rows)}"
        for how, (side, rows) in groups.items()
        if len(rows)
    ]
    if has_text:
        inspected = old.keys_at(edited_from[:_CASES_INSPECTED]), new.keys_at(edited[:_CASES_INSPECTED])
        fields = _differing_fields(store, list(zip(*inspected, strict=True)))
        among = f" of the first {_CASES_INSPECTED:,}" if len(edited) > _CASES_INSPECTED else ""
        lines += [f"`{name}` differs in {n:,}{among}" for name, n in fields.most_common(_FIELDS_SHOWN)]
    return Change(of="data", part="cases", diff="\n".join(lines) or "Their clusters or slices differ.")


def _first_ids(side: CaseKeys, rows: Indices) -> str:
    shown = ", ".join(side.first_ids(rows, _IDS_SHOWN))
    return f"{shown}, …" if len(rows) > _IDS_SHOWN else shown


def _differing_fields(store: Store, key_pairs: list[tuple[bytes, bytes]]) -> Counter[str]:
    contents = cases.contents(store, (key for pair in key_pairs for key in pair))
    fields: Counter[str] = Counter()
    for pair in key_pairs:
        was, now = (orjson.loads(contents[key] or "{}") for key in pair)
        fields.update(name for name in was | now if was.get(name) != now.get(name))
    return fields


def version_changes(
    store: Store,
    before: Sequence[StoredStep],
    after: Sequence[StoredStep],
    compared: Sequence[tuple[StoredStep, StoredStep]],
) -> Iterator[Change]:
    """How the targets, metrics and judges of two runs differ.

    `before` and `after` are the steps of the two runs, and `compared` pairs those of their metrics.
    """
    old_calls, new_calls = target_steps(before), target_steps(after)
    found = []
    for a, b in dict.fromkeys((old.target, new.target) for old, new in compared):
        if a in old_calls and b in new_calls:
            found += _of_step(store, "target", old_calls[a], new_calls[b])
        elif a in old_calls or b in new_calls:
            found.append(("target", "outputs", _replaced(a, b)))
    for old, new in compared:
        found += _of_step(store, "judge" if new.judge_version else "metric", old, new)
    return (Change(of=of, part=part, diff=diff) for of, part, diff in dict.fromkeys(found))


def plan_changes(
    before: Sequence[StoredStep], after: Sequence[StoredStep], compared: Sequence[tuple[StoredStep, StoredStep]]
) -> Iterator[Change]:
    """The targets and metrics that only one side has."""
    old, new = ({step.target: None for step in steps if step.metric} for steps in (before, after))
    is_one_each = len(old) == len(new) == 1  # these are compared with each other, whatever their names
    for side, (steps, others, how, sign) in enumerate([(before, new, "removed", "-"), (after, old, "added", "+")]):
        alone = [] if is_one_each else [target for target in (old, new)[side] if target not in others]
        for target in alone:
            yield Change(of=f"target {target}", part=how, diff=f"{sign}{target}")
        paired = {pair[side].id for pair in compared}
        left = (step for step in steps if step.metric and step.id not in paired and step.target not in alone)
        for label, signature in dict.fromkeys((step.label, step.settings.signature) for step in left):
            yield Change(of=f"metric {label}", part=how, diff=f"{sign}{signature}")


def _setting(step: StoredStep, name: str) -> str:
    value = getattr(step.settings, name)
    return "not set" if value is None or value is False or value in ([], ()) else as_text(value)


def _of_step(store: Store, kind: str, old: StoredStep, new: StoredStep) -> list[tuple[str, str, str]]:
    diffs = {change["part"]: change["diff"] for change in history.differences(store, old.version, new.version)}
    if old.model_version and new.model_version:
        was, now = (", ".join(sorted(scores.models_served(store, step))) for step in (old, new))
        if was and now and was != now:
            diffs["served model"] = _replaced(was, now)
    was, now = (_served_simulator(store, step) for step in (old, new))
    if was and now and was != now:
        diffs[f"{_SIMULATOR}served model"] = _replaced(was, now)
    for name, (_, column) in old.settings.inputs.items():
        _, new_column = new.settings.inputs.get(name, (None, column))
        if new_column != column:
            diffs[f"column of {name}"] = _replaced(column, new_column)
    for name in _SETTINGS:
        if (was := _setting(old, name)) != (now := _setting(new, name)):
            diffs[name] = _replaced(was, now)
    title = f"{kind} {old.label}" if old.label == new.label else f"{kind} {old.label} -> {new.label}"
    of_simulator = {part: diffs.pop(part) for part in list(diffs) if part.startswith(_SIMULATOR)}
    return [
        *((title, part, diff) for part, diff in diffs.items()),
        *((_simulator_of(new.target), part.removeprefix(_SIMULATOR), diff) for part, diff in of_simulator.items()),
    ]


def _simulator(store: Store, step: StoredStep) -> object:
    return (versions.content(store, step.version) or {}).get("simulator")


def _served_simulator(store: Store, step: StoredStep) -> str:
    """Another model may have answered, although its name in the spec has stayed."""
    report = Report.frozen_in(runs.by_number(store, step.run)) if _simulator(store, step) else None
    summaries = (each.simulator for each in (report.produced if report else []) if each.target == step.target)
    return ", ".join(served for summary in summaries if summary for served in summary.models_served)


def _simulator_of(target: str) -> str:
    return f"simulator of {target}"


def _replaced(before: str, after: str) -> str:
    return f"-{before}\n+{after}"
