import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from support.scoring import score, value

WORDS = ["the", "a", "Cat", "cats", "running", "runs", "ran,", "it's", "3.14", "x-ray", "\n", "café", "!", "İ"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=14).map(" ".join)
REFERENCES = TEXTS.filter(str.strip)


@pytest.mark.parametrize("variant", ["rouge1", "rouge2", "rougeL", "rougeLsum"])
@given(TEXTS, st.lists(REFERENCES, min_size=1, max_size=3), st.booleans())
def test_rouge_equals_rouge_score(variant, output, references, stem):
    expected = RougeScorer([variant], use_stemmer=stem).score_multi(references, output)[variant]
    ours = score("rouge", output, references, variant=variant, stem=stem, tokenizer="ascii")
    assert (ours.counts["precision"], ours.counts["recall"], ours.value) == pytest.approx(tuple(expected))


@given(
    st.text(st.characters(max_codepoint=127)), st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1)
)
def test_both_tokenizers_agree_on_ascii(output, reference):
    assert value("rouge", output, reference) == value("rouge", output, reference, tokenizer="ascii")


@pytest.mark.parametrize(
    ("output", "reference", "exact", "f1"),
    [
        ("The Eiffel Tower!", "eiffel tower", 1, 1),
        ("U.S.", "us", 1, 1),
        ("x-ray", "x ray", 0, 0),
        ("red red blue", ["red blue", "green"], 0, 0.8),
        ("theatre", "atre", 0, 0),
        ("an", "the", 1, 0),  # SQuAD 1.1 finds no word in common; 2.0 would give 1
    ],
)
def test_squad_normalization(output, reference, exact, f1):
    assert value("exact_match", output, reference, normalize="squad") == exact
    assert value("token_f1", output, reference, normalize="squad") == pytest.approx(f1)


@pytest.mark.parametrize(
    ("output", "reference", "expected"),
    [
        (" PARIS. ", "paris", 1),
        ("Ko\u0308ln", "Köln", 1),
        ("東京。", "東京", 1),
        ("b", ["a", "b"], 1),
        (42, "42", 1),
        ("-8", "8", 0),
        ("C", "C++", 0),
        ("1.5", "15", 0),
        ("", ".", 0),
    ],
)
def test_exact_match(output, reference, expected):
    assert value("exact_match", output, reference) == expected


@pytest.mark.parametrize("name", ["rouge", "token_f1"])
@pytest.mark.parametrize(
    ("output", "reference", "expected"),
    [
        ("今天下雨", "今天下雪", 0.75),
        ("ねこが好き", "いぬが好き", 0.6),
        ("Привет, мир!", "привет друг", 0.5),
        ("مرحبا بالعالم", "مرحبا صديقي", 0.5),
        ("नमस्ते दुनिया", "नमस्ते दोस्त", 0.5),
        ("élan vital", "ilan vital", 0.5),
    ],
)
def test_words_in_other_scripts(name, output, reference, expected):
    assert value(name, output, reference) == pytest.approx(expected)
