"""The kinds of failure of one step, and the quick look at them that `show` and `compare` take."""

from collections.abc import Sequence

from evalstack.registry import failure_kinds
from evalstack.registry.connection.store import Store
from evalstack.registry.records import MetricStep, StoredRun
from evalstack.registry.run_data import scores
from evalstack.registry.run_data.scores import Failure
from evalstack.reports.failures.grouping import CATCH_ALLS, Group, gist, group_reasons, sort_by_words
from evalstack.reports.failures.own_kinds import own_kind
from evalstack.reports.failures.records import BY_METRIC, BY_WORDS, Example, Kind, Kinds
from evalstack.reports.failures.saved import SavedKinds

QUICKLY_READ = 2000  # failures
QUICKLY_GROUPED = 300  # distinct reasons
_EXAMPLES = 8


def failing_cases(store: Store, step: MetricStep, limit: int | None = None) -> list[Failure]:
    """Each case that fails, with its worst trial. With `limit`, a sample of them."""
    return worst_of_each(scores.failures(store, step, limit), step)


def worst_of_each(failures: Sequence[Failure], step: MetricStep) -> list[Failure]:
    """The worst trial of each case, in the order of the cases."""
    sign, worst = step.settings.direction.sign, dict[str, Failure]()
    for failure in failures:
        if sign * failure.value <= sign * worst.setdefault(failure.case_id, failure).value:
            worst[failure.case_id] = failure
    return sorted(worst.values(), key=lambda failure: failure.position)


def kinds_of(
    store: Store,
    run: StoredRun,
    step: MetricStep,
    failures: Sequence[Failure],
    groups: Sequence[Group],
    saved: SavedKinds,
    *,
    total: int,
    grouped_by: str,
) -> Kinds:
    """Count the failures in each group. Where they are a sample of `total`, the counts are scaled up."""
    by_reason: dict[str, list[Failure]] = {}
    for failure in failures:
        by_reason.setdefault(gist(failure.reason), []).append(failure)
    known, kinds = {kind.name for kind in saved.kinds}, []
    for group in groups:
        reasons = [reason for reason in group.reasons if reason in by_reason]
        if members := sorted((each for reason in reasons for each in by_reason[reason]), key=lambda m: m.position):
            share = len(members) / len(failures)
            kind = Kind(
                name=group.name,
                description=group.description,
                count=round(share * total),
                share=share,
                is_new=bool(known) and group.name not in known | CATCH_ALLS,
                examples=[_example(by_reason[reason][0]) for reason in _spread(reasons)],
                cases=[member.case_id for member in members],
            )
            kinds.append(kind)
    is_own = grouped_by == BY_WORDS and all(not reason or own_kind(step.settings.kind, reason) for reason in by_reason)
    return Kinds(
        run=run.id,
        metric=step.metric,
        target=step.target,
        failing=step.settings.direction.failing_values,
        failures=total,
        scored=scores.count_cases(store, step),
        grouped_by=BY_METRIC if is_own else grouped_by,
        is_estimated=len(failures) < total,
        saved_hash=saved.hash,
        kinds=sorted(kinds, key=lambda kind: (kind.name in CATCH_ALLS, -kind.count, kind.name)),
    )


def _spread(reasons: list[str]) -> list[str]:
    """From the most typical on, in even steps, so that examples show the breadth of a kind."""
    return reasons[:: max(1, len(reasons) // (2 * _EXAMPLES))][:_EXAMPLES]


def _example(failure: Failure) -> Example:
    return Example(case_id=failure.case_id, score_id=failure.score_id, reason=gist(failure.reason))


def stored_kinds(store: Store, step: MetricStep) -> Kinds | None:
    """What `failures` found last."""
    content = failure_kinds.of_step(store, step.id)
    return Kinds.model_validate(content) if content else None


def current_kinds(store: Store, step: MetricStep, saved: SavedKinds) -> Kinds | None:
    """What `failures` found last, if that was among all failures and with the saved kinds as they are now."""
    stored = stored_kinds(store, step)
    return stored if stored and stored.where is None and stored.saved_hash == saved.hash else None


def quick_kinds(store: Store, sides: Sequence[tuple[StoredRun, MetricStep]], saved: SavedKinds) -> list[Kinds]:
    """The same kinds on each side, from a bounded sample and without any model."""
    samples = [failing_cases(store, step, QUICKLY_READ) for _, step in sides]
    reasons = (failure.reason for sample in samples for failure in sample)
    groups = group_reasons(reasons, sides[-1][1].settings.kind, saved.kinds, sort_by_words, QUICKLY_GROUPED)
    totals = [scores.count_cases(store, step, failing=True) for _, step in sides]
    return [
        kinds_of(store, run, step, sample, groups, saved, total=total, grouped_by=BY_WORDS)
        for (run, step), sample, total in zip(sides, samples, totals, strict=True)
    ]
