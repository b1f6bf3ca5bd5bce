"""Which kinds of failure grew between two runs, and which are new."""

from typing import Literal

from scipy.special import bdtr

from evalstack.registry.connection.store import Store
from evalstack.registry.records import MetricStep, StoredRun
from evalstack.registry.run_data import scores
from evalstack.reports.failures import saved as saved_kinds
from evalstack.reports.failures.grouping import NO_REASON
from evalstack.reports.failures.kinds import current_kinds, quick_kinds
from evalstack.reports.failures.records import Kind, Kinds
from evalstack.reports.report import KindChange
from evalstack.stats.significance import ALPHA


def kind_changes(store: Store, a: tuple[StoredRun, MetricStep], b: tuple[StoredRun, MetricStep]) -> list[KindChange]:
    """How each kind of failure changed between two steps, the largest growth first.

    Both sides are sorted in one way, or a change could be the sorting's own.
    """
    (run_a, step_a), (run_b, step_b) = a, b
    is_same_measure = (step_a.version, step_a.settings.direction) == (step_b.version, step_b.settings.direction)
    if run_a.pruned_at or run_b.pruned_at or not is_same_measure:
        return []
    saved = saved_kinds.load(saved_kinds.path_of(run_b, step_b.metric))
    if not (saved.kinds or any(scores.explains_failures(store, step) for step in (step_a, step_b))):
        return []
    before, after = (current_kinds(store, step, saved) for step in (step_a, step_b))
    # New kinds are named in each run by itself, so those of the earlier run could not be found again in the later.
    if not (before and after and saved.kinds and before.grouped_by == after.grouped_by) or _has_new(before):
        before, after = quick_kinds(store, [a, b], saved)
    old, new = ({kind.name: kind for kind in side.kinds} for side in (before, after))
    if not (before.scored and after.scored) or (new | old).keys() <= {NO_REASON}:
        return []
    changes = [_change(name, old.get(name), new.get(name), before, after) for name in new | old]
    return sorted(changes, key=lambda change: change.a / before.scored - change.b / after.scored)


def _has_new(found: Kinds) -> bool:
    return any(kind.is_new for kind in found.kinds)


def _change(name: str, old: Kind | None, new: Kind | None, before: Kinds, after: Kinds) -> KindChange:
    a, b = (kind.count if kind else 0 for kind in (old, new))
    growth = b * before.scored - a * after.scored
    change: Literal["new", "grew", "same", "shrank", "gone"] = (
        "new" if not a else "gone" if not b else "grew" if growth > 0 else "shrank" if growth < 0 else "same"
    )
    was, now = (set(kind.cases if kind else ()) for kind in (old, new))
    is_estimated = before.is_estimated or after.is_estimated
    is_paired = before.scored == after.scored and not is_estimated
    left, entered = (len(was - now), len(now - was)) if is_paired else (len(was), len(now))
    read_a, read_b = _cases_read(before), _cases_read(after)
    chance, moved = read_b / (read_a + read_b), left + entered
    p_value = 2 * min(bdtr(entered, moved, chance), bdtr(left, moved, 1 - chance))
    return KindChange(
        metric=after.metric,
        target=after.target,
        name=name,
        a=a,
        b=b,
        change=change,
        could_be_noise=bool(p_value > ALPHA),
        grouped_by=after.grouped_by if after.failures else before.grouped_by,
        is_estimated=is_estimated,
    )


def _cases_read(found: Kinds) -> float:
    """How many scored cases the failures that were read stand for."""
    read = sum(len(kind.cases) for kind in found.kinds)
    return found.scored * read / found.failures if found.failures else found.scored
