"""ROUGE, with the values of rouge-score and the speed of RapidFuzz."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any, Literal

from pydantic import Field

from evalstack.core.results.scores import Score
from evalstack.tasks.lexical.metric import LexicalMetric, by_case
from evalstack.tasks.text.words import ascii_words, f1, mismatch, ratio, words


class Rouge(LexicalMetric):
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

    def compare(self, cases: Sequence[Sequence[str]]) -> Iterator[Score]:
        from evalstack.tasks.lexical.comparison import Comparison
        from evalstack.tasks.lexical.tokens import tokenized

        pairs, tokenizer = Comparison(cases), _tokenizer(self.tokenizer, self.stem)
        tokens, order = tokenized(pairs.texts, tokenizer), 2 if self.variant == "rouge2" else 1
        shared = pairs.longest_common(tokens) if "L" in self.variant else pairs.shared(tokens, order)[-1]
        precision, recall = (ratio(shared, runs) for runs in pairs.runs(tokens, order))
        if self.variant == "rougeLsum":
            for pair, (given, wanted) in enumerate(zip(pairs.given, pairs.wanted, strict=True)):
                output, reference = pairs.texts[given], pairs.texts[wanted]
                if "\n" in output or "\n" in reference:  # on one line it is rougeL
                    by_line = _summary_scorer(tokenizer).score(reference, output)["rougeLsum"]
                    precision[pair], recall[pair] = by_line.precision, by_line.recall
        values = {"f1": f1(precision, recall), "precision": precision, "recall": recall}[self.measure]
        best = pairs.best(values)
        counted = by_case({"precision": precision[best], "recall": recall[best]})
        for case, value, counts in zip(cases, values[best].tolist(), counted, strict=True):
            yield Score(value, mismatch(case[0], case[1:]) if value < 0.2 else None, counts=counts)


@cache
def _tokenizer(name: str, stem: bool) -> Callable[[str], list[str]]:
    """One function for each setting, by which the variants share their tokens."""
    split = ascii_words if name == "ascii" else words
    return (lambda text: list(map(_stemmer(), split(text)))) if stem else split


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem = PorterStemmer().stem
    return lru_cache(maxsize=200_000)(lambda word: stem(word) if len(word) > 3 and word.isascii() else word)


@cache
def _summary_scorer(tokenizer: Callable[[str], list[str]]) -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(["rougeLsum"], tokenizer=SimpleNamespace(tokenize=tokenizer))
