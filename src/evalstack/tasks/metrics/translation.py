"""BLEU and chrF, equal to sacreBLEU. A row keeps its counts, and the headline is computed from their sums."""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, reduce
from importlib import import_module
from itertools import chain
from operator import add, or_
from typing import Any, Literal

from pydantic import Field

from evalstack.core.cases import Fields, as_text, references
from evalstack.core.scores import Score
from evalstack.tasks.metric import Metric, Totals
from evalstack.tasks.metric_hooks import release_of
from evalstack.tasks.text import patterns
from evalstack.tasks.text.words import UNSPACED, mismatch, ngrams, overlap, ratio

_ORDERS = (1, 2, 3, 4)
_CHARACTER_ORDERS = 6
_BETA_SQUARED = 4
_TOKENIZERS = {"13a": "13a.Tokenizer13a", "zh": "zh.TokenizerZh", "char": "char.TokenizerChar"}
_TOKENIZERS |= {"intl": "intl.TokenizerV14International", "none": "none.NoneTokenizer"}
_BY_LANGUAGE = {"zh": "zh"} | dict.fromkeys(("ja", "th", "lo", "km", "my"), "char")


class Bleu(Metric):
    """Corpus BLEU over 100, as sacreBLEU gives it: not a mean of rows.

    A row's own value uses the effective order, so that a short, correct row scores 1. For translation, over hundreds
    of rows.
    """

    name = "bleu"
    is_corpus = True
    libraries = ("sacrebleu",)
    language: str | None = Field(
        None,
        description="Of the outputs, such as `de` or `zh`. By default each reference's script picks the tokenizer.",
    )
    tokenizer: Literal["13a", "zh", "char", "intl", "none"] | None = Field(None, description="One of sacreBLEU's.")
    lowercase: bool = Field(False, description="Ignore letter case.")

    def score(self, case: Fields) -> Score:
        output, expected = as_text(case["output"]), references(case)
        tokenizer = self.tokenizer or _tokenizer_for(self.language, expected[0])
        split = _splitter(tokenizer)
        given, *wanted = (split((text.lower() if self.lowercase else text).rstrip()) for text in (output, *expected))
        closest = min((abs(len(tokens) - len(given)), len(tokens)) for tokens in wanted)[1]
        counts, matches = {"ref": closest}, 1
        for order in _ORDERS:
            matches = matches and _clipped(ngrams(given, order), [ngrams(tokens, order) for tokens in wanted])
            counts[f"m{order}"], counts[f"n{order}"] = matches, max(0, len(given) - order + 1)
        value = _bleu(counts, min(len(given), 4), math.log, math.exp) if counts["m1"] else 0.0
        counts[f"#{len(wanted)}|{'lc' if self.lowercase else 'mixed'}|{tokenizer}"] = 1
        return Score(min(value, 1.0), mismatch(output, expected) if value < 0.05 else None, counts=counts)

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        import numpy as np

        defined = (totals["m1"] > 0) * (totals["n4"] > 0)
        return {"value": defined * _bleu(totals, 4, np.log, np.exp), "length_ratio": ratio(totals["n1"], totals["ref"])}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        is_too_short = totals.get("n1") and not totals.get("n4")
        note = {"note": "BLEU is 0 because no output has four words: use `chrf`"} if is_too_short else {}
        return _signature(totals, "nrefs:{}|case:{}|eff:no|tok:{}|smooth:exp") | note


def _bleu(counts: Totals, orders: int, log: Callable[[Any], Any], exp: Callable[[Any], Any]) -> Any:
    """With mteval's smoothing: the k-th order without a match counts as 1/2^k of one."""
    total, divisor = 0, 1
    for order in _ORDERS[:orders]:
        matches, grams = counts[f"m{order}"], counts[f"n{order}"]
        divisor = divisor * (1 + (matches == 0))
        total += log(ratio(matches + (matches == 0) / divisor, grams))
    shortfall = (counts["n1"] < counts["ref"]) * (1 - ratio(counts["ref"], counts["n1"]))
    return exp(total / orders + shortfall)


def _clipped(given: Sequence[Hashable], wanted: list[Sequence[Hashable]]) -> int:
    if len(wanted) == 1:
        return overlap(given, wanted[0])
    return (Counter(given) & reduce(or_, map(Counter, wanted))).total()


def _tokenizer_for(language: str | None, reference: str) -> str:
    if language:
        return _BY_LANGUAGE.get(re.split("[-_]", language.lower())[0], "13a")
    if reference.isascii() or not patterns.compiled(f"[{UNSPACED}]").search(reference):
        return "13a"
    return "char" if patterns.compiled(rf"(?!\p{{Han}})[{UNSPACED}]").search(reference) else "zh"


@cache
def _splitter(name: str) -> Callable[[str], list[str]]:
    module, _, kind = _TOKENIZERS[name].partition(".")
    tokenize = getattr(import_module(f"sacrebleu.tokenizers.tokenizer_{module}"), kind)()
    if name != "13a":
        return lambda text: tokenize(text).split()

    # No rule of 13a looks past a space, so each distinct word is tokenised once.
    of_word = lru_cache(maxsize=200_000)(lambda word: (word,) if word.isalnum() else tuple(tokenize(word).split()))
    return lambda text: list(
        chain.from_iterable(map(of_word, text.replace("<skipped>", "").replace("-\n", "").split()))
    )


class Chrf(Metric):
    """Corpus chrF over 100, as sacreBLEU gives it: an F-score on runs of up to six characters.

    It needs no tokenizer, and follows people's ratings of translations better than BLEU.
    """

    name = "chrf"
    is_corpus = True
    language: str | None = Field(None, description="Of the outputs. chrF is the same in every language.")
    word_order: int = Field(0, ge=0, le=4, description="Also count runs of words: 2 gives chrF++.")
    lowercase: bool = Field(False, description="Ignore letter case.")

    def score(self, case: Fields) -> Score:
        output, expected = as_text(case["output"]), references(case)
        given = self._grams(output)
        counts = max((_matched(given, self._grams(text)) for text in expected), key=_chrf)
        value = float(_chrf(counts))
        counts[f"#{len(expected)}|{'lc' if self.lowercase else 'mixed'}|{self.word_order}"] = 1
        return Score(min(value, 1.0), mismatch(output, expected) if value < 0.2 else None, counts=counts)

    def _grams(self, text: str) -> list[Sequence[Hashable]]:
        parts = (text.lower() if self.lowercase else text).split()
        letters = "".join(parts)
        runs: list[Any] = [letters]
        for skipped in range(1, _CHARACTER_ORDERS):
            runs.append(list(map(add, runs[-1], letters[skipped:])))
        tokens = [piece for part in parts for piece in _off_punctuation(part)] if self.word_order else []
        return [*runs, *(ngrams(tokens, order + 1) for order in range(self.word_order))]

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        return {"value": _chrf(totals)}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        return _signature(totals, "nrefs:{}|case:{}|eff:yes|nc:6|nw:{}|space:no")


def _off_punctuation(word: str) -> tuple[str, ...]:
    if len(word) > 1 and word[-1] in string.punctuation:
        return word[:-1], word[-1]
    return (word[0], word[1:]) if len(word) > 1 and word[0] in string.punctuation else (word,)


def _matched(given: list[Sequence[Hashable]], wanted: list[Sequence[Hashable]]) -> dict[str, float]:
    counts: dict[str, float] = {}
    for order, (ours, theirs) in enumerate(zip(given, wanted, strict=True)):
        counts |= {f"m{order}": overlap(ours, theirs), f"n{order}": len(ours) * bool(theirs), f"r{order}": len(theirs)}
    return counts


def _chrf(counts: Totals) -> Any:
    orders = [name[1:] for name in counts if name[0] == "m"]
    effective = sum((counts[f"n{order}"] > 0) * 1 for order in orders)
    precision, recall = (
        ratio(sum(ratio(counts[f"m{order}"], counts[f"{side}{order}"]) for order in orders), effective) for side in "nr"
    )
    return ratio((1 + _BETA_SQUARED) * precision * recall, _BETA_SQUARED * precision + recall)


def _signature(totals: Totals, form: str) -> dict[str, str]:
    settings = zip(*(name[1:].split("|") for name, total in totals.items() if name[0] == "#" and total), strict=True)
    counts, *others = (sorted(set(values)) for values in settings)
    filled = form.format(counts[0] if len(counts) == 1 else "var", *map("+".join, others))
    return {"signature": f"{filled}|version:{release_of('sacrebleu')}"}
