"""The lexical metrics on whole chunks, against their reference packages on single cases."""

import random
from collections import Counter

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU, CHRF
from support.scoring import metric

from evalstack.tasks.lexical import comparison, tokens
from evalstack.tasks.metrics import rouge
from evalstack.tasks.text.words import terms

PIECES = [*"aab  .,-$(\n\t", " the ", "The", "cats ", "running ", "C++", "1,200", "-40", "3.5", "<skipped>", "-\n"]
PIECES += [
    "&quot;",
    "é",
    "e\u0301",
    "Σ",
    "İ",
    "ﬁ",
    "中",
    "の",
    "😀",
    "\u00a0",
    "\u200b",
    "\x1c",
    "…",
    "５",
    "\ud800",
    "\0",
]


@pytest.fixture
def cases(monkeypatch):
    """Seeded cases with one to three references, which span many blocks and several parts."""
    monkeypatch.setattr(comparison, "_BLOCK", 200)
    monkeypatch.setattr("evalstack.tasks.lexical.metric._CHARACTERS_AT_ONCE", 5000)
    draw, found = random.Random(0), []
    while len(found) < 250:
        pieces = [" ", *draw.sample(PIECES, draw.choice([2, 5, 20]))]
        output, *texts = ("".join(draw.choices(pieces, k=draw.choice([0, 1, 3, 12, 40]))) for _ in range(4))
        if references := [text for text in texts[: draw.randint(1, 3)] if text.strip()]:
            found.append({"output": output, "reference": references})
    return found


@pytest.mark.parametrize("variant", ["rouge1", "rouge2", "rougeL", "rougeLsum"])
def test_rouge(cases, variant):
    oracle = RougeScorer([variant], use_stemmer=True)
    ours = metric("rouge", variant=variant, tokenizer="ascii", stem=True).score_all(cases)
    theirs = [oracle.score_multi(case["reference"], case["output"])[variant] for case in cases]
    assert [(*score.counts.values(), score.value) for score in ours] == theirs


@pytest.mark.parametrize("tokenizer", ["13a", "intl", None])
def test_bleu(cases, tokenizer):
    oracles = {name: BLEU(tokenize=name, effective_order=True) for name in ("13a", "intl", "zh", "char")}
    for case, score in zip(cases, metric("bleu", tokenizer=tokenizer).score_all(cases), strict=True):
        ref, *counts, _ = score.counts.values()
        oracle = oracles[list(score.counts)[-1].rpartition("|")[2]]
        theirs = oracle.sentence_score(case["output"], case["reference"])
        assert (ref, counts[::2], counts[1::2]) == (theirs.ref_len, theirs.counts, theirs.totals)
        assert score.value == pytest.approx(theirs.score / 100, abs=1e-12)


def test_chrf(cases):
    oracle, ours = CHRF(word_order=2, lowercase=True), metric("chrf", word_order=2, lowercase=True).score_all(cases)
    theirs = [oracle.sentence_score(case["output"], case["reference"]).score / 100 for case in cases]
    assert [score.value for score in ours] == pytest.approx(theirs, abs=1e-12)


def test_token_f1_finds_the_same_terms_word_by_word_as_in_the_whole_text(cases):
    def f1(*texts):
        given, wanted = (Counter(terms(text) or text.split()) for text in texts)
        return 2 * (given & wanted).total() / (given.total() + wanted.total())

    expected = [max(f1(case["output"], text) for text in case["reference"]) for case in cases]
    assert [score.value for score in metric("token_f1").score_all(cases)] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["token_f1", "rouge", "bleu", "chrf"])
def test_a_score_does_not_depend_on_the_other_cases(cases, name):
    scorer, mixed = metric(name), [*cases[:30], {"output": "a", "reference": [" "]}, *cases[30:60]]
    together = scorer.score_all(mixed)
    assert together == [scorer.score(case) for case in mixed]
    assert [score.status for score in together] == ["scored"] * 30 + ["skipped"] + ["scored"] * 30


def test_a_failure_is_its_own_cases_alone(monkeypatch):
    monkeypatch.setattr(rouge, "_tokenizer", lambda *_: lambda word: [str(int(word))])
    scores = metric("rouge").score_all([{"output": output, "reference": "1"} for output in ("1", "x", "2")])
    assert [(score.status, score.value) for score in scores] == [("scored", 1), ("error", None), ("scored", 0)]


def test_metrics_share_one_split_of_the_texts():
    tokens._kept.cache_clear()
    for name, options in ("rouge", {"variant": "rouge1"}), ("rouge", {}), ("bleu", {}), ("token_f1", {}):
        metric(name, **options).score({"output": "One, two.", "reference": "one three"})
    assert [tokenizer and tokenizer.__name__ for _, tokenizer in tokens._kept.cache] == [None, "words", "terms"]


def test_keys_too_large_to_share_an_integer_with_their_places():
    keys, places = comparison._sorted(np.array([2**62, 5, 2**62, 5]), np.array([3, 2, 1, 0]), 4)
    assert (keys.tolist(), places.tolist()) == ([5, 5, 2**62, 2**62], [0, 2, 1, 3])
