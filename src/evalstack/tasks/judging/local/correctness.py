"""Whether an answer agrees with its references, from the local judge's two models and the words that they share."""

from collections.abc import Sequence
from typing import NamedTuple

from evalstack.core.results.calls import Call
from evalstack.models.local import entailment
from evalstack.models.local.entailment import Pair
from evalstack.models.model import Model
from evalstack.tasks.judging.blend import log_odds, logistic
from evalstack.tasks.judging.local import built_in
from evalstack.tasks.judging.local.key_terms import key_terms
from evalstack.tasks.judging.local.sentences import sentences, statements

# A logistic regression on people's labels of NQ301. benchmarks/local_judge.py fits it again, and cross-validates it.
INTERCEPT, WEIGHTS = -0.09, (0.28, -0.08, 1.88)
_SURE_CONTRADICTION = 0.9


class Signals(NamedTuple):
    """What is known of an answer, each from 0 to 1."""

    yes: float  # the first model's probability that it is right
    contradiction: float  # the second model's, that it contradicts the references
    coverage: float

    def weighed(self) -> tuple[float, float, float]:
        """As the weights take them."""
        return log_odds(self.yes), log_odds(self.contradiction), self.coverage

    def probability(self, intercept: float = INTERCEPT, weights: tuple[float, ...] = WEIGHTS) -> float:
        """Of a right answer. A wrong number or a `not` leaves most words alike, so a sure contradiction overrules."""
        fitted = logistic(intercept + sum(w * signal for w, signal in zip(weights, self.weighed(), strict=True)))
        return min(fitted, 1 - self.contradiction) if self.contradiction >= _SURE_CONTRADICTION else fitted


class Answered(NamedTuple):
    """An answer with its question and references."""

    question: str
    answer: str
    references: list[str]

    def pair(self) -> Pair:
        """Each side with the question, as a short answer states nothing alone."""
        asked = f"{self.question.rstrip('?')}? " if self.question else ""
        return Pair(asked + " or ".join(self.references), asked + self.answer)

    def coverage(self) -> float:
        """The highest share of a reference's key terms that the answer has. The question's own do not count."""
        said, asked = key_terms(self.answer), key_terms(self.question)
        wanted = [terms - asked or terms for terms in map(key_terms, self.references)]
        return max((len(terms & said) / len(terms) for terms in wanted if terms), default=0.0)

    def says_nothing(self) -> bool:
        """Whether it is empty or, with no word of a reference, only declines or repeats the question."""
        said = key_terms(self.answer)
        declines = bool(sentences(self.answer)) and not statements(self.answer)
        repeats = bool(said) and said == said & key_terms(self.question)
        shares_none = not any(said & key_terms(reference) for reference in self.references)
        return not self.answer.strip() or (bool(self.references) and shares_none and (declines or repeats))


class Grade(NamedTuple):
    """The local judge's probability of a pass. It is void where one of its calls has an error."""

    probability: float
    calls: list[Call]
    signals: Signals | None = None
    why: str = ""


def grades(model: Model, asked: Sequence[tuple[Call, Answered | None]]) -> list[Grade]:
    """A grade for each yes-or-no call. One that is not about an answer and its references keeps its own probability."""
    pairs = {
        at: answered.pair()
        for at, (call, answered) in enumerate(asked)
        if answered and answered.references and built_in.is_model(model) and not call.error
    }
    compared = entailment.ask(model, list(pairs.values()))
    return [_grade(*each, compared[pairs[at]] if at in pairs else None) for at, each in enumerate(asked)]


def _grade(call: Call, answered: Answered | None, compared: Call | None) -> Grade:
    calls = [call, compared] if compared else [call]
    if not call.reply or (compared and not compared.reply):
        return Grade(0.0, calls)
    if answered and answered.says_nothing():
        return Grade(0.0, calls, why="No answer is given.")
    if not (answered and compared and compared.reply):
        return Grade(call.reply["probability"], calls)
    signals = Signals(call.reply["probability"], compared.reply["contradiction"], round(answered.coverage(), 4))
    why = "The answer contradicts the reference." if signals.contradiction >= _SURE_CONTRADICTION else ""
    return Grade(round(signals.probability(), 4), calls, signals, why)
