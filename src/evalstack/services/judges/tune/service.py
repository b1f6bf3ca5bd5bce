"""From a request to tune a judge, to its forecast or its result."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evalstack.core.disk.files import shown
from evalstack.core.errors import Halt, invalid
from evalstack.core.records import JsonRecord
from evalstack.core.wording import count
from evalstack.engine.forecast import Forecast, known_cost, refuse_uncallable
from evalstack.engine.windows import position_by_hand
from evalstack.labels.held_out import Split
from evalstack.labels.outputs import LabelledOutput, case_ids
from evalstack.labels.tuning.lessons import CASES_FOR_WRITER, EXAMPLES
from evalstack.labels.tuning.records import Candidate, TuningForecast, WrittenJudge
from evalstack.models.budget import Budget, refuse_without_budget
from evalstack.models.model import CHARACTERS_PER_TOKEN, Model
from evalstack.reports.report import Usage
from evalstack.services.judges.tune import comparing, learning, saving
from evalstack.services.judges.tune.setting import Proposal, Setting
from evalstack.services.judges.tune.trials import GUIDELINE_TOKENS, Trial, Trials
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.specs.checker import AlreadyReported
from evalstack.specs.documents.sources import SpecSource
from evalstack.specs.loader import load_with_variants
from evalstack.stats.bootstrap import FEWEST_UNITS
from evalstack.tasks.metric import Estimate

PRESENT = "present"
_CASE_TOKENS = 150  # of an example, or of a case that the writer is shown


@dataclass(frozen=True)
class TuneRequest:
    """All that a user says of a tuning."""

    spec: SpecSource | Path
    metric: str | None = None  # by default the one judge that has labels
    models: Sequence[str] = ()  # with any, only these are tried
    write: bool = False
    writer: str | None = None  # of guidelines; by default the judge's own model
    rounds: int = 3
    budget_usd: float | None = None  # without either, the spec's `budget` holds, for all the runs together
    budget_calls: int | None = None


class Tuning(JsonRecord):
    """What one `tune` found."""

    spec: str
    metric: str
    version: str  # of the present judge, such as tone@3
    candidates: list[Candidate]  # the present judge is the first
    recommended: str
    learnt_on: int  # labelled outputs
    tested_on: int
    in_examples: list[str]  # ids of the labelled cases that stand in the judge's `examples`, and so test nothing
    written: WrittenJudge | None = None
    notes: list[str]
    forecast: TuningForecast
    runs: list[str]
    usage: Usage


def tune(runner: Runner, request: TuneRequest) -> Tuning:
    """Set candidates against a spec's judge. Each of its runs is announced to the environment's `on_start`.

    Raises Halt where a run stops short. Only `write` changes a file or a calibration.
    """
    with _prepared(runner, request) as tuner:
        return tuner.tune()


def forecast(environment: Environment, request: TuneRequest) -> TuningForecast:
    """What `tune` would take. No model is called."""
    with ExitStack() as held:
        runner = held.push(Runner(environment))  # not entered, which would start a Prefect server
        return held.enter_context(_prepared(runner, request)).forecast()


@contextmanager
def _prepared(runner: Runner, request: TuneRequest) -> Iterator["_Tuner"]:
    source = SpecSource.from_file(request.spec) if isinstance(request.spec, Path) else request.spec
    stack, variants = load_with_variants(source, partial(position_by_hand, runner.environment.store))
    with closing(stack.dataset):
        given = Budget(usd=request.budget_usd, calls=request.budget_calls)
        trials = Trials(runner, stack, stack.spec.budget if given == Budget() else given)
        yield _Tuner(request, Setting.of(stack, variants, runner.store, request.metric), trials)


class _Tuner:
    def __init__(self, request: TuneRequest, setting: Setting, trials: Trials) -> None:
        self.request, self.setting, self.trials, held = request, setting, trials, setting.held
        self.notes: list[str] = []
        self.split = Split([], held.unseen) if request.models else held.split()
        self.outputs = [*self.split.testing, *self.split.learning]
        self.writer = self._writer()
        self.present, self.others = self._with_other_models()
        self.signals = [] if request.models else learning.signals(setting)
        self.rounds = request.rounds if not request.models and learning.takes_guidelines(setting) else 0
        self._refuse_too_few()

    def tune(self) -> Tuning:
        setting, trials, expected = self.setting, self.trials, self.forecast()
        if not expected.budget:
            refuse_without_budget("tune", expected.calls)
        tested = trials.judge([setting.wired, *self.signals, *(each.wired for each in self.others)], self.outputs)
        present, others = tested[setting.wired.id], self.others
        testing = self._scored_by(present)
        if not self.request.models:
            learner = learning.Learner(setting, trials, self.split.learning, tested)
            if others := learner.proposals(self.writer, self.rounds):
                tested |= trials.judge([each.wired for each in others], testing)
            self.notes += learner.notes
        judges, per_output = [self.present, *others], len(self.outputs) / len(testing)
        candidates = comparing.compare(setting, trials, judges, tested, testing, per_output)
        best = comparing.recommended(candidates, by_cost=bool(self.request.models))
        chosen = next((each for each in others if each.name == best.name), None)
        written = None
        if chosen and self.request.write:
            written = saving.save(setting, trials, chosen, present, self.split, len(others))
        return Tuning(
            spec=setting.stack.spec.name,
            metric=setting.wired.id,
            version=present.step.label,
            candidates=candidates,
            recommended=best.name,
            learnt_on=len(self.split.learning),
            tested_on=len(testing),
            in_examples=case_ids(setting.held.in_examples),
            written=written,
            notes=self.notes,
            forecast=expected,
            runs=trials.runs,
            usage=trials.usage,
        )

    def forecast(self) -> TuningForecast:
        metrics = [self.setting.wired, *(each.wired for each in self.others)]
        models = [model for wired in metrics for model in wired.metric.remote_models()]
        refuse_uncallable([*models, *[self.writer][: self.rounds]], self.trials.budget, "tune", "--budget-calls")
        parts = [*self.trials.forecast(metrics, self.outputs), self._forecast_of_learning()]
        return TuningForecast(
            calls=round(sum(part.calls for part in parts)),
            cost_usd=known_cost(parts),
            unpriced=sorted({name for part in parts for name in part.unpriced}),
            is_upper_bound=bool(parts[-1].calls),
            budget=self.trials.budget.model_dump(exclude_none=True),
        )

    def _forecast_of_learning(self) -> Forecast:
        """As if every round were needed, every kind of candidate came about, and no reply to one were stored."""
        found, models = Forecast(), self.setting.judge.remote_models()
        if self.request.models or not models:
            return found
        guidelines, examples = GUIDELINE_TOKENS, EXAMPLES * _CASE_TOKENS
        rewritten, tested = min(len(self.split.learning), learning.REWRITE_OUTPUTS), len(self.split.testing)
        added = [(self.rounds * rewritten + tested, guidelines)] if self.rounds else []
        if learning.takes_examples(self.setting):
            added += [(tested, examples), (tested * bool(self.rounds), guidelines + examples)]
        steps = self.trials.forecast([self.setting.wired], self.outputs, fresh=True)
        calls, read, written = (
            sum(getattr(step, name) for step in steps) / len(self.outputs) / len(models)
            for name in ("calls", "input_tokens", "output_tokens")
        )
        for outputs, tokens in added:
            for model in models:
                found.expect(Estimate(model, calls, (read + calls * tokens) * CHARACTERS_PER_TOKEN, written), outputs)
        if self.rounds:
            characters = (CASES_FOR_WRITER * _CASE_TOKENS + read) * CHARACTERS_PER_TOKEN
            found.expect(Estimate(self.writer, 1, characters, GUIDELINE_TOKENS), self.rounds)
        return found

    def _model(self, name: str, option: str) -> Model:
        names = self.setting.variants.names
        try:
            return names.model(name)
        except AlreadyReported:
            names.checker.finish()
            raise
        except ValueError as error:
            raise invalid(option, str(error)) from None

    def _writer(self) -> Model:
        if self.request.writer is None:
            return self.setting.judge.model
        if (writer := self._model(self.request.writer, "--writer")).is_local_judge:
            raise invalid("--writer", "The local judge answers only yes or no, and cannot write guidelines.")
        return writer

    def _with_other_models(self) -> tuple[Proposal, list[Proposal]]:
        """The present judge, and one candidate for each model that makes another judge."""
        setting, name = self.setting, PRESENT
        if self.request.models and "panel" not in setting.written.options:
            own = setting.written.options.get("model", setting.stack.spec.judge_model)
            name = own if isinstance(own, str) and "$" not in own else setting.judge.model.model
        seen, others = {setting.judge.lineage.own.hash: name}, []
        for model in dict.fromkeys(self.request.models):
            changes: dict[str, str | None] = {"model": model, "panel": None}
            if not self._model(model, "--models").is_local_judge and setting.judge.is_local:
                changes |= dict.fromkeys(("blend", "weighted", "pass_at"))  # they were of its probabilities
            proposal = setting.propose(model, changes, f"--models {model}")
            if (same := seen.setdefault(proposal.wired.metric.lineage.own.hash, model)) == model != name:
                others.append(proposal)
            elif same != model:
                self.notes.append(f"`{model}` makes the same judge as `{same}`.")
        if self.request.models and not others:
            raise invalid("--models", "This is the present judge's own model.", "Name others to set against it.")
        return Proposal(name, {}, setting.wired), others

    def _refuse_too_few(self) -> None:
        held = self.setting.held
        parts = [self.split.testing] if self.request.models else [self.split.testing, self.split.learning]
        if min(len({held.groups[output] for output in part}) for part in parts) >= FEWEST_UNITS:
            return
        unrelated = count(len({held.groups[output] for output in held.unseen}), "unrelated case")
        needs = f"{FEWEST_UNITS} to test on" + ("" if self.request.models else ", and as many to learn from")
        what = f"`{self.setting.wired.id}` has labels on {unrelated} that it has not seen. It takes {needs}."
        raise invalid(shown(self.setting.stack.path), what, "Label more: with under 100, most verdicts are unclear.")

    def _scored_by(self, present: Trial) -> list[LabelledOutput]:
        """A candidate gains nothing from the present judge's errors, which may be passing ones."""
        scores = {output: present.scored[output] for output in self.split.testing}
        testing = [output for output, score in scores.items() if score.status == "scored"]
        if lost := [score for score in scores.values() if score.status != "scored"]:
            what = f"The present judge gave no verdict on {len(lost):,} of the {len(scores):,} outputs to test on"
            if len(testing) < FEWEST_UNITS:
                raise Halt(f"{what}. {lost[0].reason}")
            self.notes.append(f"{what}, which are left out for all. The first: {lost[0].reason}")
        return testing
