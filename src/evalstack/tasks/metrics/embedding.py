"""Closeness in meaning, by a model's embeddings."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_text, references
from evalstack.core.errors import Skip
from evalstack.core.results.scores import Score
from evalstack.core.versions import Version
from evalstack.models.calls.embedder import TEXTS_A_REQUEST
from evalstack.models.gateway import Session
from evalstack.models.local import loading
from evalstack.models.model import Model, ModelOption
from evalstack.tasks.judging.hedging import without_hedges
from evalstack.tasks.metric import Estimate, Metric, Totals, outcome_of
from evalstack.tasks.text.numbers import numbers_in
from evalstack.tasks.text.words import f1, mismatch

if TYPE_CHECKING:
    from evalstack.models.local.encoders import Embedded

_NEGATION = re.compile(
    r"\b(not|no|never|none|neither|nor|without|cannot|nicht|kein\w*|pas|jamais|nunca|não|не|нет|لا|ليس)\b|n['’]t\b|不|没|ない|ません"
)
# The layer that follows people best, as bert-score found it, and the F1 of unrelated English sentences there.
_BERTSCORE = {
    "bert-base-chinese": (8, None),
    "bert-base-multilingual-cased": (9, None),
    "bert-base-uncased": (9, None),
    "distilbert-base-uncased": (5, None),
    "distilroberta-base": (5, None),
    "roberta-base": (10, 0.814463),
    "roberta-large": (17, 0.83122575),
    "xlm-roberta-base": (9, None),
    "xlm-roberta-large": (17, None),
}

Pair = tuple[str, list[str]]  # an output and its references


def _model_field(default: str, description: str) -> Any:
    return Field(default, validate_default=True, description=description)


class _Closeness(Metric):
    layer = "judge"
    batch_size = 2500
    revision = 2
    multilingual: ClassVar[str]  # a model to suggest for text that the present one cannot read
    model: ModelOption
    flag_at: float = Field(0.7, description="From this value up, a differing number or negation flags the case.")

    def model_version(self) -> Version:
        return loading.version(self.model)

    def compare(self, pairs: list[Pair]) -> list[list[Score]]:
        """For each output, its score against each of its references."""
        raise NotImplementedError

    def tokenizer(self) -> Any:
        raise NotImplementedError

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        prepared = [self._settled(case) or self._readable(*_pair(case)) for case in cases]
        pairs = [pair for pair in prepared if not isinstance(pair, Score)]
        best = map(self._best, pairs, self.compare(pairs) if pairs else [])
        return [score if isinstance(score, Score) else next(best) for score in prepared]

    def _readable(self, output: str, expected: list[str]) -> Pair | Score:
        """The output with those references that the model can read, or else an error."""
        from evalstack.models.local.readability import unreadable

        tokenizer = self.tokenizer()
        faults = {text: unreadable(tokenizer, text) for text in (output, *expected)}
        readable = [text for text in expected if not faults[text]]
        if readable and not faults[output]:
            return output, readable
        fix = f"such as {self.multilingual}" if self.model.model != self.multilingual else "or use a judge"
        named = faults[output] or faults[expected[0]]
        return Score.error(f"The model {self.model.model} cannot read {named}. Name a `model` that can, {fix}.")

    def _settled(self, case: Fields) -> Score | None:
        try:
            return None if _pair(case)[0].strip() else Score(0.0, "The output is empty.")
        except Skip as skip:
            return outcome_of(skip)

    def _best(self, pair: Pair, scores: list[Score]) -> Score:
        output, expected = pair
        reference, score = max(zip(expected, scores, strict=True), key=lambda scored: scored[1].value or 0)
        if (score.value or 0) < self.flag_at:
            score.reason = mismatch(output, [reference])
        elif difference := _unnoticed_difference(output, reference):
            score.reason = f"It scores high, but {difference}. {mismatch(output, [reference])}"
            score.counts = {**(score.counts or {}), "#flagged": 1}
        return score

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        return {name[1:]: int(total) for name, total in totals.items() if name[0] == "#"}


def _pair(case: Fields) -> Pair:
    return as_text(case["output"]), references(case)


def _texts(pairs: list[Pair]) -> list[str]:
    return [text for output, expected in pairs for text in (output, *expected)]


def _scored(value: float, windows: int, **counts: float) -> Score:
    if windows > 1:
        return Score(min(value, 1.0), details={"windows": windows}, counts=counts | {"#read_in_windows": 1})
    return Score(min(value, 1.0), counts=counts or None)


def _unnoticed_difference(output: str, reference: str) -> str | None:
    given, wanted = ({number.value for number in numbers_in(text)} for text in (output, reference))
    if wanted - given and given - wanted:
        return "its numbers differ from the reference's"
    negations = [len(_NEGATION.findall(text.lower())) for text in (output, reference)]
    return "a negation differs from the reference" if negations[0] != negations[1] else None


class Similarity(_Closeness):
    """The cosine, from -1 to 1, between the embeddings of the output and of its closest reference.

    A cheap second signal beside a judge. It barely notices a changed number or a negation, so the report flags the
    cases that score high with one. A text past the model's window is embedded in windows, which are averaged.
    """

    name = "similarity"
    floor = -1
    multilingual = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    model: ModelOption = _model_field(
        "sentence-transformers/all-MiniLM-L6-v2",
        "A sentence-transformers model, or an embedding API by its LiteLLM id. The default knows only English.",
    )

    def remote_models(self) -> list[Model]:
        return [self.model] if self.model.is_served else []

    @property
    def width(self) -> int:
        return super().width * TEXTS_A_REQUEST // 2

    def model_version(self) -> Version:
        return self.model.version if self.model.is_served else super().model_version()

    def unversioned_options(self) -> dict[str, Any]:
        """The window decides in which pieces a provider is sent a long text."""
        return {"context_window": self.model.context_window} if self.model.context_window else {}

    def _identity(self) -> dict[str, Any]:
        """The second revision concerns only local models, and a provider's vectors are not bought again for it."""
        return super()._identity() | ({"revision": 1} if self.model.is_served else {})

    def tokenizer(self) -> Any:
        from evalstack.models.local.encoders import sentence_tokenizer

        return sentence_tokenizer(self.model)

    def compare(self, pairs: list[Pair]) -> list[list[Score]]:
        from evalstack.models.local.encoders import sentence_vectors

        embedded = sentence_vectors(self.model, _texts(pairs))
        return [[_cosine(embedded[output], embedded[text]) for text in expected] for output, expected in pairs]

    async def assess(self, case: Fields, session: Session) -> Score:
        from evalstack.models.local.encoders import pooled

        if settled := self._settled(case):
            return settled
        size = 3 * (self.model.window or 8192)
        split = [[text[at : at + size] for at in range(0, len(text), size)] for text in _texts([_pair(case)])]
        vectors = iter(await session.embed(self.model, [piece for pieces in split for piece in pieces]))
        output, *expected = (pooled([next(vectors) for _ in pieces], list(map(len, pieces))) for pieces in split)
        return self._best(_pair(case), [_cosine(output, reference) for reference in expected])

    def estimate(self, case: Fields) -> list[Estimate]:
        texts = _texts([_pair(case)])
        return [Estimate(self.model, len(texts) / TEXTS_A_REQUEST, sum(map(len, texts)), 0)]


def _cosine(first: "Embedded", second: "Embedded") -> Score:
    return _scored(max(-1.0, float(first.vectors @ second.vectors)), max(first.windows, second.windows))


class Bertscore(_Closeness):
    """BERTScore F1: each token takes its best cosine on the other side.

    Equal to the package bert-score without idf, except that a text past the model's window is read whole. Unrelated
    texts still score about 0.8, unless `rescale` is on.
    """

    name = "bertscore"
    multilingual = "FacebookAI/xlm-roberta-base"
    floor = -1
    batch_size = 250
    model: ModelOption = _model_field("FacebookAI/roberta-base", "An encoder on Hugging Face.")
    hidden_layer: int | None = Field(None, ge=1, description="By default bert-score's choice for the model.")
    rescale: bool = Field(False, description="Map the score of unrelated texts to 0. For roberta-base and -large.")
    flag_at: float = Field(0.9, description="From this value up, a differing number or negation flags the case.")

    @model_validator(mode="after")
    def _known_model(self) -> Self:
        layer, baseline = self._tuned()
        if not (self.hidden_layer or layer):
            raise ValueError(f"Give `hidden_layer` for {self.model.model}.")
        if self.rescale and (baseline is None or self.hidden_layer not in (None, layer)):
            raise ValueError("`rescale` is known only for roberta-base and roberta-large at their usual layers.")
        return self

    def _tuned(self) -> tuple[int | None, float | None]:
        return _BERTSCORE.get(self.model.model.rpartition("/")[2], (None, None))

    def _layer(self) -> int:
        return self.hidden_layer or self._tuned()[0] or 1

    def tokenizer(self) -> Any:
        from evalstack.models.local.encoders import token_tokenizer

        return token_tokenizer(self.model, self._layer())

    def compare(self, pairs: list[Pair]) -> list[list[Score]]:
        from evalstack.models.local.encoders import token_vectors

        embedded = token_vectors(self.model, self._layer(), _texts(pairs))
        return [[self._greedy(embedded[output], embedded[text]) for text in expected] for output, expected in pairs]

    def _greedy(self, given: "Embedded", wanted: "Embedded") -> Score:
        precision, recall = _matched(given, wanted), _matched(wanted, given)
        baseline = (self._tuned()[1] or 0) if self.rescale else 0
        value = max(-1.0, (f1(precision, recall) - baseline) / (1 - baseline))
        return _scored(value, max(given.windows, wanted.windows), precision=precision, recall=recall)


def _matched(ours: "Embedded", theirs: "Embedded") -> float:
    rows = ours.vectors[ours.is_text]
    best = [(rows[at : at + 512] @ theirs.vectors.T).max(axis=1).sum() for at in range(0, len(rows), 512)]
    return float(sum(best) / max(len(rows), 1))


class AnswerSimilarity(_Closeness):
    """A cross-encoder's score, from 0 to 1, of the answer against its closest reference.

    The answer is the output without its hedges and disclaimers ("I'm not sure, but I think it's ..."), so that caution
    costs nothing. These are recognised in English; `extract` takes the span in any other way.
    """

    name = "answer_similarity"
    multilingual = "BAAI/bge-reranker-v2-m3"
    batch_size = 250
    model: ModelOption = _model_field("cross-encoder/stsb-roberta-base", "A cross-encoder that scores from 0 to 1.")

    def tokenizer(self) -> Any:
        from evalstack.models.local.encoders import pair_tokenizer

        return pair_tokenizer(self.model)

    def compare(self, pairs: list[Pair]) -> list[list[Score]]:
        from evalstack.models.local.encoders import pair_scores

        spans = {output: dict.fromkeys((output, without_hedges(output))) for output, _ in pairs}
        scores = pair_scores(
            self.model, [(text, span) for o, expected in pairs for text in expected for span in spans[o]]
        )

        def best(output: str, reference: str) -> Score:
            span = max(spans[output], key=lambda span: scores[reference, span][0])
            score = _scored(*scores[reference, span])
            score.details = {**(score.details or {}), "span": span} if span != output else score.details
            return score

        return [[best(output, text) for text in expected] for output, expected in pairs]

    def _best(self, pair: Pair, scores: list[Score]) -> Score:
        return super()._best((without_hedges(pair[0]), pair[1]), scores)
