"""`failures`: sort a metric's failing cases into kinds."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from evalstack.core.disk.files import shown
from evalstack.core.errors import Halt, invalid, listed, suggest
from evalstack.core.secrecy.redaction import masked_reasons
from evalstack.core.wording import count
from evalstack.models.budget import Budget
from evalstack.registry import failure_kinds
from evalstack.registry.connection.store import Store, StoreError
from evalstack.registry.records import WITH_VERDICT, MetricStep, StoredRun, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.reports.cases.matching_cases import matching, refuse_if_pruned
from evalstack.reports.comparisons.comparison import Selection
from evalstack.reports.failures import saved as saved_kinds
from evalstack.reports.failures.grouping import CATCH_ALLS, UNASSIGNED, Group, group_reasons, sort_by_vectors
from evalstack.reports.failures.kinds import failing_cases, kinds_of, worst_of_each
from evalstack.reports.failures.records import BY_WORDS, Kinds
from evalstack.reports.failures.saved import SavedKind
from evalstack.reports.failures.slices import add_slices
from evalstack.reports.failures.vectors import by_embeddings, by_words
from evalstack.reports.report import Report, Usage
from evalstack.services.runtime.environment import Environment

EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class KindsRequest:
    """All that a user says of a grouping."""

    run: str  # or RUN:TARGET
    metric: str | None = None  # by default the only one, or the only one whose gate failed
    where: str | None = None  # narrows the failures
    model: str | None = None
    embeddings: str | None = None  # a local model, or `none` for words
    budget: Budget = field(default_factory=Budget)
    save: bool = False


@dataclass
class _Sorting:
    """Sorts free text in the way that was asked for, and remembers how that went."""

    store: Store
    run: StoredRun
    request: KindsRequest
    environment: Environment
    grouped_by: str = BY_WORDS
    notes: list[str] = field(default_factory=list)
    named_in: str | None = None
    usage: Usage | None = None

    def __call__(self, reasons: list[str], saved: Sequence[SavedKind]) -> list[Group]:
        if self.request.model:
            return self._by_model(self.request.model, reasons, saved)
        vectorize, name = None, self.request.embeddings or EMBEDDINGS
        try:
            if name != "none" and len(reasons) + len(saved) > 1:
                vectorize, self.grouped_by = by_embeddings(name, reasons[:50]), name
        except (ValueError, Halt) as error:
            if self.request.embeddings:
                raise invalid("--embeddings", str(error)) from None
            self.notes.append(f"The reasons were grouped by their words, which is much rougher. {error}")
        return sort_by_vectors(vectorize or by_words, reasons, saved)

    def _by_model(self, name: str, reasons: list[str], saved: Sequence[SavedKind]) -> list[Group]:
        from evalstack.services.failures import by_model
        from evalstack.services.runtime.model_work import ModelWork, WorkPlan
        from evalstack.specs.names import model_named

        model = model_named(name, Path.cwd())
        estimates = by_model.estimates(model, reasons, saved)
        plan = WorkPlan("failures", self.run.spec, estimates, self.request.budget, settings=f"run: {self.run.id}")
        work = ModelWork(self.store, plan, self.environment)
        groups = work.run(lambda: by_model.sort(work, model, reasons, saved))
        self.grouped_by, self.named_in, self.usage = model.model, work.id, work.usage
        for group in groups:
            group.name, group.description = masked_reasons([group.name, group.description])
        if any(group.name == UNASSIGNED for group in groups):
            self.notes.append("The model gave no readable reply for some reasons. The same command asks again.")
        return groups


def find_kinds(environment: Environment, request: KindsRequest) -> Kinds:
    """Group the failures, and store the kinds for `show`, `compare` and `cases add --kind`."""
    with closing(Store.read(environment.store)) as store:
        selection = Selection.named(store, request.run)
        run, step = selection.run, step_named(selection, request.metric)
        refuse_if_pruned(run)
        saved = saved_kinds.load(path := saved_kinds.path_of(run, step.metric))
        if request.where:
            wanted = set(matching(store, run, request.where, step.target).positions)
            failures = worst_of_each([each for each in scores.failures(store, step) if each.position in wanted], step)
        else:
            failures = failing_cases(store, step)
        sorting = _Sorting(store, run, request, environment)
        metric_kind = "" if request.model else step.settings.kind  # a model reads every reason
        groups = group_reasons((failure.reason for failure in failures), metric_kind, saved.kinds, sorting)
        found = kinds_of(store, run, step, failures, groups, saved, total=len(failures), grouped_by=sorting.grouped_by)
        add_slices(store, step, found.kinds)
        found.where, found.named_in, found.usage = request.where, sorting.named_in, sorting.usage
        found.notes = [*sorting.notes, *_gaps(store, run, step)]
        added = saved_kinds.add(path, found, CATCH_ALLS) if request.save else 0
        if added:
            found.saved_hash = saved_kinds.load(path).hash
            for kind in found.kinds:
                kind.is_new = False
        if runs.status_of(run) != "running":
            with suppress(StoreError):  # whoever may only read the store still gets the answer
                failure_kinds.put(store, step.id, masked_reasons(found.model_dump(mode="json")))
        if request.save:
            found.notes.append(f"Added {count(added, 'kind')} to {shown(path)}. Its examples may quote your cases.")
        return found


def step_named(selection: Selection, metric: str | None) -> MetricStep:
    """The one step that is meant: where several fit, the only one whose gate failed."""
    steps = metric_steps(selection.steps)
    if not (fitting := [step for step in steps if metric in (None, step.metric)]):
        what = f"The run has no metric `{metric}`." if metric else "The run has no metric."
        raise invalid("--metric", what, suggest(metric or "", (step.metric for step in steps)))
    report = Report.frozen_in(selection.run)
    failed = {(gate.metric, gate.target) for gate in report.gates if not gate.passed} if report else set()
    gated = [step for step in fitting if (step.metric, step.target) in failed]
    for candidates in (fitting, gated):
        if len(candidates) == 1:
            return candidates[0]
    if len(names := dict.fromkeys(step.metric for step in fitting)) > 1:
        raise invalid("--metric", "The run has several metrics.", f"Name one of: {listed(names)}.")
    raise invalid(selection.name, "It has several targets.", f"Name one as RUN:TARGET: {listed(selection.targets)}.")


def _gaps(store: Store, run: StoredRun, step: MetricStep) -> list[str]:
    errors = sum(tally.n for tally in scores.tallies(store, run.number, step.id) if tally.status == "error")
    notes = [f"No kind holds the {count(errors, 'error')}, which have no score."] if errors else []
    if (status := runs.status_of(run)) not in WITH_VERDICT:
        notes.append(f"The run's status is `{status}`, so these may not be all of its failures.")
    return notes
