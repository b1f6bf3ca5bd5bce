"""BLEU and chrF, equal to sacreBLEU. A row keeps its counts, and the headline is computed from their sums."""

import math
import re
import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from importlib import import_module
from itertools import accumulate, pairwise, starmap
from typing import Any, Literal

from pydantic import Field

from evalstack.core.results.scores import Score
from evalstack.tasks.lexical.metric import LexicalMetric, by_case
from evalstack.tasks.metric import Totals
from evalstack.tasks.metric_hooks import release_of
from evalstack.tasks.text import patterns
from evalstack.tasks.text.words import UNSPACED, mismatch, ratio

_ORDERS = (1, 2, 3, 4)
_CHARACTER_ORDERS = 6
_BETA_SQUARED = 4
_TOKENIZERS = {"13a": "13a.Tokenizer13a", "zh": "zh.TokenizerZh", "char": "char.TokenizerChar"}
_TOKENIZERS |= {"intl": "intl.TokenizerV14International", "none": "none.NoneTokenizer"}
_SHAPES = str.maketrans(string.ascii_letters + string.digits, "a" * 52 + "0" * 10)
_BY_LANGUAGE = {"zh": "zh"} | dict.fromkeys(("ja", "th", "lo", "km", "my"), "char")


class Bleu(LexicalMetric):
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

    def compare(self, cases: Sequence[Sequence[str]]) -> Iterator[Score]:
        import numpy as np

        from evalstack.tasks.lexical.comparison import Comparison
        from evalstack.tasks.lexical.tokens import tokenized

        pairs = Comparison(cases)
        names = [self.tokenizer or _tokenizer_for(self.language, case[1]) for case in cases]
        texts = (self._spaced(text, name) for case, name in zip(cases, names, strict=True) for text in case)
        tokens = tokenized(texts).split(_word_by_13a, but_for=(np.array(names) != "13a")[pairs.case_of_text])
        given, wanted = pairs.runs(tokens, 1)
        closest = pairs.best(-abs(wanted - given), -wanted)
        columns = {"ref": wanted[closest]}
        for order, matches in zip(_ORDERS, pairs.clipped(tokens, len(_ORDERS)), strict=True):
            columns |= {f"m{order}": matches, f"n{order}": pairs.runs(tokens, order)[0][closest]}
        # NumPy's own functions can differ in the last digit from one processor to the next.
        values = _bleu(columns, *(np.vectorize(function, otypes=[float]) for function in (math.log, math.exp)))
        letter_case = "lc" if self.lowercase else "mixed"
        for case, name, value, counts in zip(cases, names, values.tolist(), by_case(columns), strict=True):
            counts[f"#{len(case) - 1}|{letter_case}|{name}"] = 1
            yield Score(min(value, 1.0), mismatch(case[0], case[1:]) if value < 0.05 else None, counts=counts)

    def _spaced(self, text: str, tokenizer: str) -> str:
        """With white space between its tokens or, for 13a, between the words that it goes on to split."""
        text = (text.lower() if self.lowercase else text).rstrip()
        return text.replace("<skipped>", "").replace("-\n", "") if tokenizer == "13a" else _tokenizer(tokenizer)(text)

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        import numpy as np

        value = (totals["n4"] > 0) * _bleu(totals, np.log, np.exp)
        return {"value": value, "length_ratio": ratio(totals["n1"], totals["ref"])}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        is_too_short = totals.get("n1") and not totals.get("n4")
        note = {"note": "BLEU is 0 because no output has four words: use `chrf`"} if is_too_short else {}
        return _signature(totals, "nrefs:{}|case:{}|eff:no|tok:{}|smooth:exp") | note


def _bleu(counts: Totals, log: Callable[[Any], Any], exp: Callable[[Any], Any]) -> Any:
    """Over the orders that the output has. The k-th without a match counts as 1/2^k of one, as in mteval."""
    total, orders, divisor = 0, 0, 1
    for order in _ORDERS:
        matches, grams = counts[f"m{order}"], counts[f"n{order}"]
        divisor = divisor * (1 + (matches == 0))
        total += log(ratio(matches + (matches == 0) / divisor, grams)) * (grams > 0)
        orders += (grams > 0) * 1
    shortfall = (counts["n1"] < counts["ref"]) * (1 - ratio(counts["ref"], counts["n1"]))
    return (counts["m1"] > 0) * exp(ratio(total, orders) + shortfall)


def _tokenizer_for(language: str | None, reference: str) -> str:
    if language:
        return _BY_LANGUAGE.get(re.split("[-_]", language.lower())[0], "13a")
    if reference.isascii() or not patterns.compiled(f"[{UNSPACED}]").search(reference):
        return "13a"
    return "char" if patterns.compiled(rf"(?!\p{{Han}})[{UNSPACED}]").search(reference) else "zh"


@cache
def _tokenizer(name: str) -> Callable[[str], str]:
    module, _, kind = _TOKENIZERS[name].partition(".")
    tokenize: Callable[[str], str] = getattr(import_module(f"sacrebleu.tokenizers.tokenizer_{module}"), kind)()
    return tokenize


def _word_by_13a(word: str) -> Sequence[str]:
    """13a is slow, and tells apart no two letters and no two digits, so it is asked once for each shape of word."""
    if word.isalnum():
        return (word,)
    if "&" in word or "<" in word:  # it rewrites `&amp;` and the like
        return _tokenizer("13a")(word).split()
    return [word[cut] for cut in _cuts_by_13a(word.translate(_SHAPES))]


@lru_cache(maxsize=50_000)
def _cuts_by_13a(shape: str) -> list[slice]:
    bounds = accumulate(map(len, _tokenizer("13a")(shape).split()), initial=0)
    return list(starmap(slice, pairwise(bounds)))


class Chrf(LexicalMetric):
    """Corpus chrF over 100, as sacreBLEU gives it: an F-score on runs of up to six characters.

    It needs no tokenizer, and follows people's ratings of translations better than BLEU.
    """

    name = "chrf"
    is_corpus = True
    language: str | None = Field(None, description="Of the outputs. chrF is the same in every language.")
    word_order: int = Field(0, ge=0, le=4, description="Also count runs of words: 2 gives chrF++.")
    lowercase: bool = Field(False, description="Ignore letter case.")

    def compare(self, cases: Sequence[Sequence[str]]) -> Iterator[Score]:
        from evalstack.tasks.lexical.comparison import Comparison
        from evalstack.tasks.lexical.tokens import Tokens, tokenized

        pairs = Comparison(cases)
        texts = [text.lower() for text in pairs.texts] if self.lowercase else pairs.texts
        kinds = [(Tokens.characters(["".join(text.split()) for text in texts]), _CHARACTER_ORDERS)]
        if self.word_order:
            kinds.append((tokenized(texts, _off_punctuation), self.word_order))
        matched = [
            (shared, *pairs.runs(tokens, order))
            for tokens, orders in kinds
            for order, shared in enumerate(pairs.shared(tokens, orders), 1)
        ]
        columns: dict[str, Any] = {}
        for number, (shared, given, wanted) in enumerate(matched):
            columns |= {f"m{number}": shared, f"n{number}": given * (wanted > 0), f"r{number}": wanted}
        values = _chrf(columns)
        best, letter_case = pairs.best(values), "lc" if self.lowercase else "mixed"
        counted = by_case({name: column[best] for name, column in columns.items()})
        for case, value, counts in zip(cases, values[best].tolist(), counted, strict=True):
            counts[f"#{len(case) - 1}|{letter_case}|{self.word_order}"] = 1
            yield Score(min(value, 1.0), mismatch(case[0], case[1:]) if value < 0.2 else None, counts=counts)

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
