"""Candidates that are learnt from labels. This module is given the learning half, and never sees the other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalstack.core.errors import CaseError
from evalstack.core.results.scores import TOLERANCE
from evalstack.labels.outputs import LabelledOutput
from evalstack.labels.tuning import fits
from evalstack.labels.tuning.lessons import Lessons, split_criteria, with_guidelines
from evalstack.labels.tuning.tables import Scored, kappa_of, tables_of
from evalstack.models.model import Model
from evalstack.services.judges.tune.setting import Proposal, Setting
from evalstack.services.judges.tune.trials import Trial, Trials
from evalstack.specs.wiring import WiredMetric
from evalstack.stats.intervals import Floats
from evalstack.tasks.composite import Composite
from evalstack.tasks.metrics.rubric import Rubric

REWRITE_OUTPUTS = 200  # on which the rounds of guidelines are compared


def takes_examples(setting: Setting) -> bool:
    """Whether the judge's prompt shows `examples`, and they are the same for every case."""
    judge = setting.judge
    if not isinstance(judge, Rubric) or "examples" in judge.templated:
        return False
    prompt = judge.prompts()["prompt"]
    return any("judge.examples" in text for _, text in (*prompt.messages, *prompt.includes))


def takes_guidelines(setting: Setting) -> bool:
    """Whether guidelines can be added to the judge's criteria. The local judge follows only one short statement."""
    has_criteria = isinstance(setting.written.options.get("criteria"), str)
    return has_criteria and "criteria" in setting.judge.prompt_names() and not setting.judge.is_local


def signals(setting: Setting) -> list[WiredMetric]:
    """The metrics that the local judge can be blended with: free, given for every case, and blind to the labels."""
    if not (isinstance(setting.judge, Rubric) and setting.judge.is_local):
        return []
    human, columns = setting.stack.spec.human, setting.stack.dataset.columns
    named = (column for each in (*human.labels.values(), *human.notes.values()) for column in each)
    peoples = set(map(columns.stored_name, named))
    return [
        wired
        for wired in setting.stack.metrics
        if wired.id != setting.wired.id
        and not (wired.metric.remote_models() or wired.metric.when or wired.metric.sample)
        and not (isinstance(wired.metric, Composite) or wired.sources("score") or wired.metric.compared())
        and peoples.isdisjoint(wired.sources("field"))
        and not columns.stored_name(wired.id)  # the blend would read that column
    ]


class Learner:
    """Makes candidates from the present judge's scores of the outputs to learn from."""

    def __init__(
        self, setting: Setting, trials: Trials, outputs: Sequence[LabelledOutput], first: dict[str, Trial]
    ) -> None:
        self.setting, self.trials, self.first, self.levels = setting, trials, first, setting.levels()
        present = first[setting.wired.id].scored
        self.outputs = [output for output in outputs if present[output].status == "scored"]
        scored = {output: present[output] for output in self.outputs}
        self.lessons = Lessons(self.outputs, scored, setting.held.judge.labelling, self.levels, setting.held.groups)
        self.notes: list[str] = []

    def proposals(self, writer: Model, rounds: int) -> list[Proposal]:
        """Each kind of candidate that suits the judge."""
        if not self.lessons.disagreements():
            self.notes.append("The judge agrees with people on all the outputs to learn from: there is no lesson.")
            return []
        setting, found = self.setting, list(self._fitted())
        examples = self.lessons.examples() if takes_examples(setting) else []
        with_examples = {"examples": [*setting.written.options.get("examples", []), *examples]} if examples else {}
        with_criteria = self._rewritten(writer, rounds) if takes_guidelines(setting) else {}
        named: dict[str, Mapping[str, object]] = {"examples": with_examples, "guidelines": with_criteria}
        if with_examples and with_criteria:
            named["guidelines and examples"] = {**with_criteria, **with_examples}
        found += [setting.propose(name, changes) for name, changes in named.items() if changes]
        if not found:
            self.notes.append("Nothing about this judge can be learnt from these labels. Try others with --models.")
        return found

    def _rewritten(self, writer: Model, rounds: int) -> dict[str, str]:
        """The best of some rounds, each of which starts from the mistakes of the best so far."""
        own, guidelines = split_criteria(self.setting.written.options["criteria"])
        outputs = sorted(self.outputs, key=self.lessons.groups.__getitem__)[:REWRITE_OUTPUTS]
        lessons, tried = self.lessons, [guidelines]
        best: dict[str, str] = {}
        highest = -np.inf
        for number in range(1, rounds + 1):
            try:
                written = self.trials.guidelines(writer, lessons.request(own, guidelines, number))
            except CaseError as error:
                self.notes.append(f"In round {number}, {writer.model} wrote no guidelines. {error}")
                break
            if not written or written in tried:
                break
            tried.append(written)
            changes = {"criteria": with_guidelines(own, written)}
            wired = self.setting.propose(f"round {number}", changes).wired
            scored = self.trials.judge([wired], outputs)[wired.id].scored
            if (kappa := kappa_of(tables_of(outputs, scored, self.levels), self.levels) or 0) > highest:
                best, highest, guidelines = changes, kappa, written
                lessons = replace(lessons, outputs=outputs, scored=scored)
            if not lessons.disagreements():
                break
        return best

    def _fitted(self) -> Iterator[Proposal]:
        if (bounds := self._threshold_bounds()) is None:
            return
        judge, scored = self.setting.judge, self.lessons.scored
        passes = np.array([self.levels.of(list(output.labels.values())).mean() for output in self.outputs])
        is_local = isinstance(judge, Rubric) and judge.is_local
        values = _detail(scored, "probability") if is_local else np.array([s.scored_value for s in scored.values()])
        present = self.levels.of([score.scored_value for score in scored.values()])
        cut = fits.threshold(values, passes, *bounds)
        if cut is not None and (self.setting.levels(cut).of(values.tolist()) != present).any():
            yield self.setting.propose("pass_at", {"pass_at": cut} | ({"weighted": True} if is_local else {}))
        if is_local and (blend := fits.blend(_detail(scored, "own_probability").tolist(), self._signals(), passes)):
            yield self.setting.propose("blend", {"blend": blend.model_dump(), "weighted": None, "pass_at": None})

    def _signals(self) -> dict[str, list[float]]:
        scores = {w.id: [self.first[w.id].scored[output] for output in self.outputs] for w in signals(self.setting)}
        whole = {name: each for name, each in scores.items() if all(score.status == "scored" for score in each)}
        return {name: [score.scored_value for score in each] for name, each in whole.items()}

    def _threshold_bounds(self) -> tuple[float, float] | None:
        """`pass_at` divides people's labels too. Within these bounds it divides them as it does now."""
        labelling = self.lessons.labelling
        if labelling.is_pairwise or len(self.levels.names) != 2:
            return None
        given = [value for output in self.outputs for value in output.labels.values()]
        possible = np.array([*np.linspace(0, 1, len(labelling.scale.levels)), *given])
        is_pass = self.levels.of(possible.tolist()) == 1
        if is_pass.all() or not is_pass.any():
            return None
        return possible[~is_pass].max() + TOLERANCE, possible[is_pass].min()


def _detail(scored: Scored, name: str) -> Floats:
    """One of the local judge's probabilities. Without a blend it has only one."""
    details = [score.details or {} for score in scored.values()]
    return np.array([each.get(name, each["probability"]) for each in details])
