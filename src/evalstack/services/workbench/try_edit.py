"""Trying an edited rubric or prompt on a few cases of a stored run. Nothing is saved or stored."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from evalstack.core.cases import Case, Fields, as_text, has_content
from evalstack.core.disk.unsaved import unsaved
from evalstack.core.errors import invalid
from evalstack.core.json_values.jsontext import encode
from evalstack.core.overlay import with_output
from evalstack.core.results.direction import Direction
from evalstack.core.results.scores import Output, Score, Status
from evalstack.core.secrecy.redaction import masked, masked_reasons
from evalstack.core.stored_cases import Record
from evalstack.datasets.dataset import Dataset
from evalstack.engine.compiler.derived_stacks import stack_on_outputs
from evalstack.engine.compiler.plan import Plan, compile_plan
from evalstack.labels.outputs import JudgeLabels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import MetricStep, StoredRun, StoredScore, metric_steps, target_steps
from evalstack.registry.run_data import cases, results, runs, scores
from evalstack.reports.cases.matching_cases import refuse_if_pruned
from evalstack.services.authoring.try_cases import plan_to_try, walk_in_memory
from evalstack.services.runtime.environment import Environment
from evalstack.services.workbench import drafts
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.specs.loader import Stack, load
from evalstack.tasks.judging.labelling import field_of

MOST_OTHERS = 20


@dataclass(frozen=True)
class TryRequest:
    """A file's edited text, and the case from which it is tried."""

    run: str
    step: int
    position: int
    trial: int
    others: int  # how many further cases: first those that people labelled, then failures
    file: Path
    text: str


@dataclass(frozen=True)
class Verdict:
    """A score with the output that it is of."""

    status: Status
    value: float | None
    reason: str | None
    output: str
    decided_by: str = ""


@dataclass(frozen=True)
class TriedEdit:
    """One case before and after the edit."""

    case_id: str
    position: int
    trial: int
    input: str
    old: Verdict
    new: Verdict
    labels: dict[str, float]  # by rater, of the old output

    @property
    def is_changed(self) -> bool:
        return (self.old.status, self.old.value) != (self.new.status, self.new.value)


@dataclass(frozen=True)
class Tried:
    """What an edit does to the cases on which it was tried."""

    cases: list[TriedEdit]
    asked_target: bool  # the edit changed the target, so the answers are new too
    direction: Direction


@dataclass(frozen=True)
class Offer:
    """What can be tried from one case."""

    run: StoredRun
    case: Case
    steps: list[MetricStep]
    step: MetricStep
    files: list[str]  # the spec's first
    likeliest_file: str


def offer(files: WorkspaceFiles, store: Store, name: str, position: int, step_id: int) -> Offer:
    """What can be edited and tried from one case. Where no step is named, the first judge is meant."""
    refuse_if_pruned(run := runs.find(store, name))
    steps, found = metric_steps(runs.steps_of(store, run.number)), cases.load(store, run.number, [position])
    if not found or not steps:
        raise invalid(run.id, "This run has no such case.")
    if not (spec := files.name_of(Path(run.spec_path))):
        raise invalid(run.id, "This run's spec is not a file in this workspace's specs/, so it cannot be edited here.")
    step = min(steps, key=lambda each: (each.id != step_id, not each.judge_version))
    names = drafts.files_of(files, spec)
    return Offer(run, found[0], steps, step, names, drafts.file_of_metric(names, step.metric))


def try_edit(request: TryRequest, environment: Environment) -> Tried:
    """Score some cases with the edited text. The stored answers serve, unless the edit changes their target."""
    with closing(Store.read(environment.store)) as store:
        refuse_if_pruned(run := runs.find(store, request.run))
        steps = runs.steps_of(store, run.number)
        if not (step := next((each for each in metric_steps(steps) if each.id == request.step), None)):
            raise invalid(run.id, "This run has no such metric.")
        with unsaved({request.file: request.text}):
            stack = load(Path(run.spec_path))
        if not (wired := next((each for each in stack.metrics if each.id == step.metric), None)):
            raise invalid(step.metric, "The edited spec has no metric of this id, so there is nothing to compare.")
        judge = JudgeLabels.read(wired, stack, store)
        old = _chosen(store, step, request, {output.case["id"] for output in judge.labelled} if judge else set())
        stored = {case.position: case for case in cases.load(store, run.number, [score.position for score in old])}
        if not has_content(stored[request.position].fields):
            raise invalid(old[0].case_id, "This case's text was erased, so it cannot be scored again.")
        old = [score for score in old if has_content(stored[score.position].fields)]
        answered = [_answered(store, run, step, stored[score.position], score.trial) for score in old]
    versions = {each.target: each.version.hash for each in compile_plan(stack).steps if not each.layer}
    asks_target = any(versions.get(name, each.version) != each.version for name, each in target_steps(steps).items())
    plan = _plan(stack, step, [stored[score.position] for score in old], answered, asks_target=asks_target)
    tried = []
    for before, fields, (score, output) in zip(old, answered, _new_results(plan, step), strict=True):
        text = as_text(fields.get("output"))
        new_text = as_text(output.error or masked(output.fields).get("output")) if output else text
        labelled = judge and judge.outputs.get(judge.labelling.subject(fields))
        verdicts = (
            Verdict(before.status, before.value, before.reason, text, before.decided_by or ""),
            Verdict(score.status, score.value, masked_reasons(score.reason), new_text),
        )
        asked, labels = as_text(fields.get("input")), labelled.labels if labelled else {}
        tried.append(TriedEdit(before.case_id, before.position, before.trial, asked, *verdicts, labels))
    return Tried(tried, asks_target, step.settings.direction)


def _chosen(store: Store, step: MetricStep, request: TryRequest, labelled_ids: set[str]) -> list[StoredScore]:
    labelled = [row.position for row in cases.groupings(store, step.run) if row.case_id in labelled_ids]
    failing = [failure.position for failure in scores.failures(store, step, MOST_OTHERS)]
    wanted = [request.position, *labelled[:MOST_OTHERS], *failing, *range(MOST_OTHERS + 1)]
    by_position: dict[int, StoredScore] = {}
    for score in scores.at(store, [step.id], wanted):
        if (score.position, score.trial) == (request.position, request.trial) or score.position not in by_position:
            by_position[score.position] = score
    if request.position not in by_position:
        raise invalid(step.metric, "The run has no result of this metric for this case.")
    others = (by_position[at] for at in dict.fromkeys(wanted) if at in by_position and at != request.position)
    scored = [score for score in others if score.status == "scored"]
    return [by_position[request.position], *scored[: min(request.others, MOST_OTHERS)]]


def _answered(store: Store, run: StoredRun, step: MetricStep, case: Case, trial: int) -> Fields:
    """The case as the metric saw it."""
    fields = dict(case.fields)
    for target, calling in target_steps(runs.steps_of(store, run.number)).items():
        output = results.outputs_in(store, calling.id, [case.position]).get((case.position, trial))
        produced = output.fields if output else {}
        if target == step.target:
            fields = with_output(fields, produced, trial)
        if ("output", target) in map(tuple, step.settings.inputs.values()):
            fields[field_of("output", target)] = produced.get("output")
    return fields


def _plan(stack: Stack, step: MetricStep, stored: Sequence[Case], answered: list[Fields], *, asks_target: bool) -> Plan:
    if not asks_target:
        metrics = [wired for wired in stack.metrics if wired.id == step.metric]
        stack = stack_on_outputs(stack, metrics, step.target, [(fields, None) for fields in answered])
        return plan_to_try(stack, stack.dataset, step.metric)
    dataset = Dataset(stack.dataset.columns, stack.dataset.images)
    for case in stored:
        content = {name: value for name, value in case.fields.items() if name not in ("id", "trial")}
        dataset.append(Record(case.id, case.trial, None, None, encode(content)))
    plan = plan_to_try(replace(stack, window=None), dataset, step.metric)
    if not (wanted := [each for each in plan.steps if (each.version_name, each.target) == (step.metric, step.target)]):
        raise invalid(step.target, "The edited spec has no target of this name, so there is nothing to compare.")
    return plan.only(wanted)


def _new_results(plan: Plan, step: MetricStep) -> list[tuple[Score, Output | None]]:
    found = walk_in_memory(plan)
    scoring = next(each for each in plan.steps if each.layer and each.version_name == step.metric)
    calling = next((each.name for each in plan.steps if not each.layer and each.target == step.target), "")
    everywhere = range(len(plan.stack.dataset))
    new_scores, outputs = found.scores(scoring.name, everywhere), found.outputs(calling, everywhere)
    slots = [(case.position, case.trial) for case in plan.stack.dataset]
    return [(new_scores[slot], outputs.get(slot)) for slot in slots]
