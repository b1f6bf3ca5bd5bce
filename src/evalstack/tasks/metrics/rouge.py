"""ROUGE, with the values of rouge-score and the speed of RapidFuzz."""

from collections.abc import Callable
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any, Literal

from pydantic import Field

from evalstack.core.cases import Fields, as_text, references
from evalstack.core.scores import Score
from evalstack.tasks.metric import Metric
from evalstack.tasks.text.words import ascii_words, f1, mismatch, ngrams, overlap, ratio, words


class Rouge(Metric):
    """How many of the reference's words, word pairs or words in order the output has.

    Equal to the package rouge-score, with the best reference counting. It rewards wording, not meaning: on open text,
    use it beside a judge.
    """

    name = "rouge"
    variant: Literal["rouge1", "rouge2", "rougeL", "rougeLsum"] = Field(
        "rougeL", description="Words, word pairs, the longest common subsequence, or that line by line."
    )
    measure: Literal["f1", "precision", "recall"] = Field("f1", description="Which figure is the value.")
    stem: bool = Field(False, description="Reduce English words to their Porter stems.")
    tokenizer: Literal["unicode", "ascii"] = Field(
        "unicode", description="`ascii` is rouge-score's own, which drops all other letters. On ASCII text they agree."
    )

    def score(self, case: Fields) -> Score:
        output = as_text(case["output"])
        precision, recall = max((self._compare(output, text) for text in references(case)), key=self._value)
        value = self._value((precision, recall))
        reason = mismatch(output, references(case)) if value < 0.2 else None
        return Score(value, reason, counts={"precision": precision, "recall": recall})

    def _value(self, pair: tuple[float, float]) -> float:
        return float(f1(*pair) if self.measure == "f1" else pair[self.measure == "recall"])

    def _compare(self, output: str, reference: str) -> tuple[float, float]:
        if self.variant == "rougeLsum" and ("\n" in output or "\n" in reference):  # on one line it is rougeL
            result = _summary_scorer(self.tokenizer, self.stem).score(reference, output)["rougeLsum"]
            return float(result.precision), float(result.recall)
        given, wanted = (_tokens(text, self.tokenizer, self.stem) for text in (output, reference))
        if self.variant in ("rougeL", "rougeLsum"):
            shared = _longest_common()(given, wanted)
            return ratio(shared, len(given)), ratio(shared, len(wanted))
        ours, theirs = (ngrams(tokens, int(self.variant[-1])) for tokens in (given, wanted))
        shared = overlap(ours, theirs)
        return ratio(shared, len(ours)), ratio(shared, len(theirs))


def _tokens(text: str, tokenizer: str, stem: bool) -> list[str]:
    tokens = ascii_words(text) if tokenizer == "ascii" else words(text)
    return list(map(_stemmer(), tokens)) if stem else tokens


@cache
def _longest_common() -> Callable[[list[str], list[str]], int]:
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem = PorterStemmer().stem
    return lru_cache(maxsize=200_000)(lambda word: stem(word) if len(word) > 3 and word.isascii() else word)


@cache
def _summary_scorer(tokenizer: str, stem: bool) -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(["rougeLsum"], tokenizer=SimpleNamespace(tokenize=lambda text: _tokens(text, tokenizer, stem)))
