import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import BLEU, CHRF
from support.scoring import corpus, value

PIECES = [
    "the ",
    "The ",
    "cat ",
    "sat ",
    "on ",
    "1,000.5",
    "3-4 ",
    ". ",
    ",",
    "&amp;",
    "-\n",
    "(x) ",
    "é",
    "\u00a0",
    "猫",
    "。",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)
CORPORA = st.integers(1, 2).flatmap(
    lambda n: st.lists(
        st.tuples(TEXTS, st.lists(TEXTS.filter(str.strip), min_size=n, max_size=n)), min_size=1, max_size=6
    )
)


def agrees(name, pairs, oracle, row_oracle, **options):
    outputs, references = zip(*pairs, strict=True)
    ours = corpus(name, pairs, **options)
    assert ours["value"] == pytest.approx(oracle.corpus_score(outputs, list(zip(*references, strict=True))).score / 100)
    assert ours["signature"] == str(oracle.get_signature())
    assert value(name, *pairs[0], **options) == pytest.approx(row_oracle.sentence_score(*pairs[0]).score / 100)


@given(CORPORA, st.sampled_from(["13a", "13a", "zh", "char", "intl", "none"]), st.booleans())
def test_bleu_equals_sacrebleu(pairs, tokenizer, lowercase):
    oracles = (BLEU(tokenize=tokenizer, lowercase=lowercase, effective_order=row, force=True) for row in (False, True))
    agrees("bleu", pairs, *oracles, tokenizer=tokenizer, lowercase=lowercase)


@given(CORPORA, st.sampled_from([0, 2]), st.booleans())
def test_chrf_equals_sacrebleu(pairs, word_order, lowercase):
    oracle = CHRF(word_order=word_order, lowercase=lowercase)
    agrees("chrf", pairs, oracle, oracle, word_order=word_order, lowercase=lowercase)


@pytest.mark.parametrize(
    ("output", "reference", "tokenizer"),
    [("今天下午下雨了", "今天下午下雪了", "zh"), ("ねこがすきです", "いぬがすきです", "char")],
)
def test_unspaced_scripts_need_no_setting(output, reference, tokenizer):
    figures = corpus("bleu", [(output, reference)])
    assert 0.4 < figures["value"] < 1
    assert f"tok:{tokenizer}|" in figures["signature"]


def test_the_headline_and_its_slices_are_corpus_figures(ws):
    data = [
        {
            "id": i,
            "half": i % 2,
            "output": f"the cat {i} sat on the mat" + " today" * (i % 5),
            "reference": f"the cat {i % 4} sat on the mat",
        }
        for i in range(40)
    ]

    def expected(rows):
        return BLEU().corpus_score([row["output"] for row in rows], [[row["reference"] for row in rows]]).score / 100

    result = ws.run({"rows": data, "slices": "half"}, objective=["bleu"]).result("bleu")
    assert [result.value, *(part.value for part in result.slices)] == pytest.approx(
        [expected(data), expected(data[::2]), expected(data[1::2])]
    )
    assert all(part.ci[0] < part.value < part.ci[1] for part in (result, *result.slices))
    assert ws.run({"rows": data[::-1], "slices": "half"}, objective=["bleu"]).result("bleu").ci == pytest.approx(
        result.ci
    )
