"""`compare`: two runs, or two targets of one, and what changed between them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import orjson

from evalstack.core.errors import invalid, listed, suggest
from evalstack.registry import cases, runs, scores
from evalstack.registry.store import Store
from evalstack.reports import comparing, history
from evalstack.reports.comparing import Side
from evalstack.reports.measures import Grouping, Measured
from evalstack.reports.report import Change, Compared, Comparison, Split
from evalstack.reports.wording import count

_CASES_INSPECTED = 2000


@dataclass(frozen=True)
class Selection:
    """A run, or one of its targets."""

    store: Store
    run: Any
    target: str | None = None

    @classmethod
    def named(cls, store: Store, name: str) -> Self:
        """`RUN` or `RUN:TARGET`."""
        run_name, _, target = name.partition(":")
        whole = cls(store, runs.find(store, run_name))
        if target and target not in whole.targets:
            raise invalid(name, f"The run has no target `{target}`.", suggest(target, whole.targets))
        return replace(whole, target=target or None)

    @property
    def name(self) -> str:
        return f"{self.run.id}:{self.target}" if self.target else str(self.run.id)

    @cached_property
    def steps(self) -> list[Any]:
        return [step for step in runs.steps_of(self.store, self.run.number) if self.target in (None, step.target)]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(step.target for step in self.steps if step.metric))

    @cached_property
    def sides(self) -> list[Side]:
        grouping = Grouping.load(self.store, self.run.number, self.run.cases)
        metrics = (step for step in self.steps if step.metric)
        return [Side(s.metric, s.target, s.version, Measured.load(self.store, s, grouping), s) for s in metrics]

    def refuse_if_partial(self) -> None:
        if any(result.get("partial") for result in (self.run.report or {}).get("results", [])):
            what = "This run stopped early, and the mean at which a run stops is biased."
            raise invalid(self.run.id, what, "Run it again without --stop-early: what it scored is cached.")


def selections(store: Store, first: str, second: str | None) -> tuple[Selection, Selection]:
    before = Selection.named(store, first)
    if second is not None:
        return before, Selection.named(store, second)
    if len(before.targets) != 2:
        fix = f"Name two runs, or two targets as RUN:TARGET. It has: {listed(before.targets)}."
        raise invalid(first, "One run alone compares its targets, and this has not exactly two.", fix)
    return replace(before, target=before.targets[0]), replace(before, target=before.targets[1])


def pairs_of(before: Selection, after: Selection) -> list[tuple[Side, Side]]:
    for selection in (before, after):
        selection.refuse_if_partial()
    if not (pairs := list(comparing.matched(before.sides, after.sides))):
        raise invalid(
            f"{before.name} {after.name}", "These share no metric on a common target.", "Name targets as RUN:TARGET."
        )
    return pairs


def compare_runs(before: Selection, after: Selection, rescored: Mapping[str, Selection] | None = None) -> Comparison:
    """`rescored` has, by target, the earlier outputs scored with the later metrics."""
    pairs = pairs_of(before, after)
    again = {(target, side.version): side for target, run in (rescored or {}).items() for side in run.sides}
    stand_ins = [again.get((a.target, b.version), a) if a.version != b.version else a for a, b in pairs]
    results = comparing.compare([(stand_in, later) for stand_in, (_, later) in zip(stand_ins, pairs, strict=True)])
    for result, stand_in, (earlier, later) in zip(results, stand_ins, pairs, strict=True):
        result.target_a = earlier.target
        if stand_in is not earlier and result.difference is not None:
            result.split = _split(earlier, stand_in, later)
        _link_scores(before.store, result, stand_in, later)
    compared = {side.metric for pair in pairs for side in pair}
    alone = {side.metric for side in (*before.sides, *after.sides)} - compared
    changes = [*_data_changes(before, after), *_version_changes(before, after, pairs)]
    return Comparison(a=before.name, b=after.name, results=results, changes=changes, not_in_both=sorted(alone))


def _split(earlier: Side, rescored: Side, later: Side) -> Split | None:
    old, again, new = comparing.common(earlier.measured, rescored.measured, later.measured)
    if not new.cases:
        return None
    judge, system = comparing.difference(old, again), comparing.difference(again, new)
    return Split(total=judge.value + system.value, system=system.value, judge=judge.value, judge_ci=judge.interval)


def _link_scores(store: Store, result: Compared, earlier: Side, later: Side) -> None:
    for moved in result.moved:
        moved.score_a, moved.score_b = (scores.id_of(store, side.step, moved.case_id) for side in (earlier, later))


def _data_changes(before: Selection, after: Selection) -> Iterator[Change]:
    if before.run.dataset_hash == after.run.dataset_hash:
        return
    old, new = (cases.keys(before.store, selection.run.number) for selection in (before, after))
    edited = [case for case, key in new.items() if old.get(case, key) != key]
    inspected = edited[:_CASES_INSPECTED]
    contents = cases.contents(before.store, (keys[case] for case in inspected for keys in (old, new)))
    fields: Counter[str] = Counter()
    for case in inspected:
        was, now = (orjson.loads(contents.get(keys[case]) or "{}") for keys in (old, new))
        fields.update(name for name in was | now if was.get(name) != now.get(name))
    groups = {"added": new.keys() - old.keys(), "removed": old.keys() - new.keys(), "changed": set(edited)}
    lines = [
        f"{count(len(ids), 'case')} {how}: {', '.join(case for case, _ in sorted(ids)[:5])}"
        for how, ids in groups.items()
        if ids
    ]
    among = f" of the first {len(inspected):,}" * (len(inspected) < len(edited))
    lines += [f"`{name}` differs in {n:,}{among}" for name, n in fields.most_common(8)]
    yield Change(of="data", part="cases", diff="\n".join(lines) or "Their clusters or slices differ.")


def _version_changes(before: Selection, after: Selection, pairs: Sequence[tuple[Side, Side]]) -> Iterator[Change]:
    store = before.store
    calling = [{step.target: step for step in side.steps if not step.metric} for side in (before, after)]
    targets = dict.fromkeys((earlier.target, later.target) for earlier, later in pairs)
    steps = [("target", calling[0][a], calling[1][b]) for a, b in targets if a in calling[0] and b in calling[1]]
    steps += [("judge" if b.step.judge_version else "metric", a.step, b.step) for a, b in pairs]
    for a, b in targets:
        if (a in calling[0]) != (b in calling[1]):
            yield Change(of="target", part="outputs", diff=f"-{a}\n+{b}")
    said = set()
    for kind, old, new in steps:
        title = f"{kind} {old.label}" + f" -> {new.label}" * (old.label != new.label)
        changes = history.differences(store, old.version, new.version)
        was, now = (", ".join(sorted(scores.models_served(store, step))) for step in (old, new))
        changes += [{"part": "served model", "diff": f"-{was}\n+{now}"}] * bool(was and now and was != now)
        columns = [{name: source for name, (_, source) in step.settings["inputs"].items()} for step in (old, new)]
        changes += [
            {"part": f"column of {name}", "diff": f"-{source}\n+{columns[1][name]}"}
            for name, source in columns[0].items()
            if columns[1].get(name, source) != source
        ]
        for change in changes:
            if (line := (title, change["part"], change["diff"])) not in said:
                said.add(line)
                yield Change(of=title, part=change["part"], diff=change["diff"])
