"""What a step has to do for each case: nothing, pass on an error, or a job with its cache key."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalstack.core.cases import FAILURE, FAULT, RECORDED, Case, Fields, as_text, as_typed, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages.answers import answer_in, bare_answer, may_be_wrapped
from evalstack.core.overlay import before_the_answer, with_output
from evalstack.core.results.endings import SIMULATOR_FAILED
from evalstack.core.results.scores import Output, Score
from evalstack.core.secrecy.redaction import revealed
from evalstack.core.templating import templates
from evalstack.core.versions import in_sample
from evalstack.engine.compiler.own_fields import PRODUCED
from evalstack.engine.compiler.plan import Step
from evalstack.engine.compiler.skip_rules import Condition
from evalstack.engine.steps.unfit_outputs import UnfitOutputs
from evalstack.registry.run_data.results import Slot
from evalstack.specs.wiring import Input
from evalstack.tasks.judging.judge import Judge
from evalstack.tasks.metric import Metric
from evalstack.tasks.search import OTHER_ANSWERS, Search, other_answers
from evalstack.tasks.targets.base import Target
from evalstack.tasks.text.extraction import extracted

# Where one of these is blank the system has answered badly, which is scored. Other blanks are gaps in the data.
ANSWER_FIELDS = frozenset({"output", "contexts", "tool_calls", "retrieved_ids", "a", "b"})


class Job(NamedTuple):
    """One case that a step has to score or to answer."""

    slot: Slot
    key: bytes
    work: Metric | Target  # the step's target, or its metric with this case's options
    case: Fields
    is_queued: bool = False  # for people, and so done even when the gates are decided

    @property
    def metric(self) -> Metric:
        """Its work, for code that is only given jobs that score."""
        assert isinstance(self.work, Metric)
        return self.work


@dataclass
class Earlier:
    """The results of the steps that a step reads."""

    scores: Mapping[str, Mapping[Slot, Score]] = field(default_factory=dict)
    outputs: Mapping[str, Mapping[Slot, Output]] = field(default_factory=dict)


@dataclass
class Selection:
    """A step's cases by what they need: work, nothing (skips and errors), or an earlier result."""

    jobs: list[Job] = field(default_factory=list)
    settled: list[tuple[Slot, Score | Output]] = field(default_factory=list)
    waiting: list[Case] = field(default_factory=list)  # an earlier step has no result for them


class _Settled(Exception):
    """A case needs no job: it has this score or, with None, waits for an earlier step."""

    def __init__(self, score: Score | None) -> None:
        self.score = score


def select_jobs(step: Step, cases: Iterable[Case], earlier: Earlier, done: Collection[Slot] = ()) -> Selection:
    """Sort a step's cases, but for the slots that are `done`."""
    selector, result = _Selector(step, earlier), Selection()
    for case in cases:
        for trial in range(step.trials) if step.trials else (case.trial,):
            if (slot := (case.position, trial)) in done:
                continue
            try:
                result.jobs.append(selector.job(case, slot))
            except CaseError as error:
                result.settled.append((slot, Score.error(str(error)) if selector.metric else Output(error=str(error))))
            except _Settled as settled:
                if settled.score:
                    result.settled.append((slot, settled.score))
                else:
                    result.waiting.append(case)
    return result


class _Selector:
    """Makes the jobs of one step."""

    def __init__(self, step: Step, earlier: Earlier) -> None:
        self.step, self.earlier, self.key = step, earlier, step.version.key
        self.metric = step.work if isinstance(step.work, Metric) else None
        needs = [(need,) if isinstance(need, str) else need for need in (self.metric.needs if self.metric else ())]
        self.needed = [choices for choices in needs if ANSWER_FIELDS.isdisjoint(choices)]
        if self.metric and self.metric.compared() and step.inputs["a"].kind == "field":
            self.needed.append(("a",))  # or else the challenger would win wherever the data has nothing to beat
        self.always_given = [
            name for name in step.inputs if name == "output" or any(name in choices for choices in needs)
        ]
        self._is_produced = bool(self.metric and step.target in step.outputs and not self.metric.compared())
        # Any column may be read as an answer, and then loses its wrapper and thoughts as `output` has already.
        self.answer_columns = (
            [*self.metric.compared(), *({"output"} & self.metric.fields.keys())] if self.metric else []
        )
        self.reads_every_answer = isinstance(step.work, Search) and step.work.reads_every_answer(step.lower_is_better)
        reads_output_column = Input("field", "output") in step.inputs.values()
        self._scores_recorded = step.target == RECORDED or (reads_output_column and not self._is_produced)
        self._unfit = self.metric and UnfitOutputs(step, self.metric, is_recorded=self._scores_recorded)
        self.unversioned = step.work.unversioned_options()
        lineage = step.work.lineage
        writes_prompts = bool(lineage.judge if self.metric else lineage.model)
        self._reads_records_as_text = writes_prompts or isinstance(step.work, Search)
        self._typed_names = sorted(templates.typed_names([dict(version.content) for version in lineage.versions()]))
        self.variants: dict[bytes, Metric] = {}

    def job(self, case: Case, slot: Slot) -> Job:
        """The job for one trial of a case. Raises CaseError or _Settled where there is none."""
        metric, fields = self.metric, case.fields
        if FAULT in fields:
            raise CaseError(fields[FAULT])
        is_queued = self.step.queue is not None and self.step.queue.holds(case)
        if metric is None:
            fields = before_the_answer(fields) if "messages" in self.step.inputs else fields
            view = self._view(self.step.inputs, fields | {"trial": slot[1]}, slot)  # type: ignore[operator]
            return Job(slot, self._key(view, slot), self.step.work, view, is_queued)
        if metric.sample is not None and not is_queued and not in_sample(case.id, metric.sample):
            raise _Settled(Score.skipped("Not in the sample.", "sample"))
        fields = self._answered(fields, slot)
        if condition := self.step.skip_rules.own:
            self._require(condition, fields, slot)
        view = self._view(self.step.inputs, fields, slot)
        for name in self.always_given:
            view.setdefault(name, None)
        for choices in self.needed:
            if all(is_blank(view.get(name)) for name in choices):
                raise _Settled(Score.skipped(f"The case has no {choices[0]}."))
        self._require_own_field(fields, slot)
        self._leave_bare_answers(view, fields)
        if "tool_calls" in view and isinstance(metric, Judge) and not metric.shows_calls(view):
            del view["tool_calls"]
        whole, rule = view.get("output"), metric.extract if "output" in view else None
        if rule:
            view["output"] = extracted(rule, whole)
        variant = self._variant(metric, view) if metric.templated else metric
        if rule and view["output"] == "":
            view["output"] = _part_to_score(whole, variant)
        if self.reads_every_answer and (others := other_answers(fields, self._produced(slot))):
            parts = ((turn, _part_to_score(revealed(text), variant)) for turn, text in others)
            view[OTHER_ANSWERS] = [(turn, part) for turn, part in parts if part != ""]  # only the last must have one
        return Job(slot, self._key(view, slot), variant, view, is_queued)

    def _key(self, view: Fields, slot: Slot) -> bytes:
        beside = [self.unversioned] if self.unversioned else []
        if self._reads_records_as_text and (written := _as_written(view)):
            beside.append(written)
        # The key covers the value that a template takes from such a cell, and not only its text.
        if self._typed_names and (typed := _values_of_cells(view, self._typed_names)):
            beside.append(typed)
        return self.key([view, *beside] if beside else view, slot[1])

    def _require_own_field(self, fields: Fields, slot: Slot) -> None:
        """Without a gate it is no error, since the metric may be meant for `recorded` or for another target."""
        if not (awaited := self.step.awaited_columns):
            return
        produced = self._produced(slot) if self._is_produced else fields.get(PRODUCED)
        if produced is None or any(name in produced for name in awaited):
            return
        reason = (
            f"The target gave no `{'` or `'.join(awaited)}`, so this would judge the data's column and not the target. "
            "Read `output`, have the target return that field, or score the data as the target `recorded`."
        )
        raise CaseError(reason) if self.step.is_gated else _Settled(Score.skipped(reason, "output"))

    def _leave_bare_answers(self, view: dict[str, Any], fields: Fields) -> None:
        if self._unfit:
            self._unfit.refuse(fields)
        if "output" not in self.answer_columns and may_be_wrapped(view.get("output")):
            answer_in(view["output"], fields)  # raises for one that could not be unwrapped
        for name in self.answer_columns:
            if name in view:
                view[name] = bare_answer(view[name], fields)

    def _require(self, condition: Condition, fields: Fields, slot: Slot) -> None:
        read = dict.fromkeys(condition.inputs) | self._view(condition.inputs, fields, slot)
        try:
            holds = templates.holds(condition.text, read)
        except CaseError:
            if blank := next((name for name, value in read.items() if is_blank(value)), None):
                reason = f"The case has no {blank}, so `{condition.text}` cannot be decided."
                is_excluded = condition.excludes(fields, self._produced(slot))
                raise _Settled(Score.skipped(reason, "when" if is_excluded else "data")) from None
            raise
        if not holds:
            raise _Settled(condition.skip(read, self._produced(slot)))

    def _produced(self, slot: Slot) -> Fields:
        return {**self.step.target_fields, **self._output(self.step.target, slot)} if self._is_produced else {}

    def _answered(self, fields: Fields, slot: Slot) -> Fields:
        """The case with the answer that is to be scored. Raises CaseError where the system gave none."""
        if FAILURE in fields and self._scores_recorded:
            raise CaseError(fields[FAILURE])
        return self._with_output(fields, slot) if self._is_produced else fields

    def _with_output(self, fields: Fields, slot: Slot) -> Fields:
        produced = self._produced(slot)
        for name in self.step.guarded_columns:
            if name in produced and as_text(produced[name]) != as_text(fields.get(name)):
                raise CaseError(
                    f"The target `{self.step.target}` returned `{name}`, which is also a column of the data. "
                    "Give one of them another name or, if it is to replace the column, name it under `returns`."
                )
        fields = with_output(fields, produced, slot[1])
        for name in {"contexts", "retrieved_ids"}.intersection(self.always_given):
            if self.step.inputs[name].name not in fields:
                raise CaseError(f"The target `{self.step.target}` gave no `{name}`.")
        return fields

    def _view(self, inputs: Mapping[str, Input], fields: Fields, slot: Slot) -> dict[str, Any]:
        view: dict[str, Any] = {}
        scores: dict[str, Score] = {}
        for name, (kind, source) in inputs.items():
            if kind == "score":
                scores[source] = self._score(source, slot)
                view[name] = scores[source].value
            elif kind == "output":
                view[name] = self._output(source, slot).get("output")
            elif source in fields:
                view[name] = fields[source]
        if scores and any(score.status == "skipped" for score in scores.values()):
            raise _Settled(self.step.skip_rules.after_skips(scores, fields, self._produced(slot)))
        return revealed(view)

    def _output(self, target: str, slot: Slot) -> Fields:
        if (output := self.earlier.outputs[target].get(slot)) is None:
            raise _Settled(None)
        if output.error is not None:
            is_own = not output.error.startswith(SIMULATOR_FAILED)
            raise CaseError(f"The target `{target}` failed. {output.error}" if is_own else output.error)
        return output.fields

    def _score(self, metric: str, slot: Slot) -> Score:
        if (score := self.earlier.scores[metric].get(slot)) is None:
            raise _Settled(None)
        if score.status == "error":
            raise CaseError(f"`{metric}` has an error on this case.")
        return score

    def _variant(self, metric: Metric, view: Fields) -> Metric:
        rendered = metric.rendered(view)
        if (mark := encode(rendered)) not in self.variants:
            self.variants[mark] = metric.with_options(rendered)
        return self.variants[mark]


def _part_to_score(answer: Any, metric: Metric) -> Any:
    part = extracted(metric.extract, answer) if metric.extract else answer
    return (
        extracted(metric.extract, answer, for_a_ban=True) if metric.extract and part == "" and metric.is_ban else part
    )


def _values_of_cells(view: Fields, names: Iterable[str]) -> dict[str, Any]:
    """The numbers and booleans that these fields spell as text."""
    return {name: value for name in names if (value := as_typed(view.get(name))) is not view.get(name)}


def _as_written(view: Fields) -> dict[str, str]:
    """The fields whose text has their keys in another order than the sorted one, which a cache key has."""
    nested = {name: value for name, value in view.items() if isinstance(value, dict | list) and name != "messages"}
    return {name: as_text(value) for name, value in nested.items() if encode(value) != encode(value, canonical=True)}
