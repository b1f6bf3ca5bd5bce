import asyncio

import pytest
from support.provider import Http, failure
from support.scoring import metric, score, value

from evalstack.models.calls import embedder
from evalstack.models.local.encoders import sentence_vectors
from evalstack.models.model import Model
from evalstack.tasks.judging.hedging import without_hedges

PAIRS = [
    ("Paris is France's capital.", "The capital of France is Paris."),
    ("Knead the dough.", "The capital of France is Paris."),
    ("  Café prices rose 5% ", "Coffee got dearer"),
]


def values(name, **options):
    return [
        result.value for result in metric(name, **options).score_all([{"output": o, "reference": r} for o, r in PAIRS])
    ]


def test_similarity_equals_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    expected = model.similarity_pairwise(*(model.encode(list(side)) for side in zip(*PAIRS, strict=True)))
    assert values("similarity") == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "layer"), [("distilbert/distilbert-base-uncased", 5), ("FacebookAI/roberta-base", 10)]
)
def test_bertscore_equals_bert_score(model, layer):
    from bert_score import BERTScorer
    from transformers import AutoTokenizer

    oracle = BERTScorer(model_type=model, num_layers=layer)
    if "roberta" in model:  # transformers 5 takes this when a tokenizer is made, and ignores bert-score's way of asking
        oracle._tokenizer = AutoTokenizer.from_pretrained(model, add_prefix_space=True)
    assert values("bertscore", model=model) == pytest.approx(
        oracle.score(*map(list, zip(*PAIRS, strict=True)))[2].tolist(), abs=1e-5
    )


def test_answer_similarity_equals_the_cross_encoder_and_forgives_hedges():
    from sentence_transformers import CrossEncoder

    name = "cross-encoder/stsb-distilroberta-base"
    assert values("answer_similarity", model=name) == pytest.approx(
        CrossEncoder(name).predict([(r, o) for o, r in PAIRS]).tolist(), abs=1e-5
    )
    right, wrong = (
        f"I'm not completely sure, but I think it's {city}. Please verify this." for city in ("Paris", "Lyon")
    )
    assert value("answer_similarity", right, "Paris", model=name) == pytest.approx(
        value("answer_similarity", "Paris", "Paris", model=name), abs=1e-5
    )
    assert value("answer_similarity", wrong, "Paris", model=name) < 0.5


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("As an AI, I could be wrong, but the answer is probably 1,200 km.", "1,200 km"),
        ("I think it is not Paris.", "it is not Paris"),
        ("Lyon, France", "Lyon, France"),
        ("I'm not sure.", "I'm not sure."),
    ],
)
def test_hedges(text, span):
    assert without_hedges(text) == span


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("similarity", {}),
        ("bertscore", {"model": "distilbert/distilbert-base-uncased"}),
        ("answer_similarity", {"model": "cross-encoder/stsb-distilroberta-base"}),
    ],
)
def test_text_past_the_window_counts(name, model):
    start = "The committee met to discuss the budget. " * 70
    result = score(name, start + "Penguins huddle on the ice. " * 30, start + "Knead the dough well. " * 30, **model)
    assert result.value < score(name, start, start, **model).value - 0.002
    assert result.details["windows"] > 1


def test_a_text_is_encoded_once():
    model = metric("similarity").model
    assert sentence_vectors(model, ["once", "once"])["once"] is sentence_vectors(model, ["other", "once"])["once"]


def test_flipped_numbers_and_negations_are_flagged(ws):
    reference = "Refunds are possible within 30 days."
    outputs = {"number": "Refunds are possible within 90 days.", "negation": "Refunds are not possible within 30 days."}
    outputs |= {"fine": "You can get a refund within 30 days.", "empty": ""}
    run = ws.run(
        [{"id": name, "output": text, "reference": reference} for name, text in outputs.items()], judge=["similarity"]
    )
    assert run.results[0].details == {"flagged": 2}
    assert ws.scores("similarity")["empty"] == 0
    assert "its numbers differ" in ws.cli("show").out
    assert len(ws.audit("similarity", "fine")["definition"]["model"]["revision"]) == 40


def test_an_embedding_api_gets_each_text_once_in_batches(ws, provider):
    def answer(request):
        if "bad" in request.body["input"]:
            return failure(400, "cannot embed that")
        data = [
            {"index": i, "embedding": [3.0, 4.0] if text == "far" else [2.0, 0.0]}
            for i, text in enumerate(request.body["input"])
        ]
        return Http(200, {"data": data[::-1], "model": "embed-1", "usage": {"prompt_tokens": 9, "total_tokens": 9}})

    provider.answer = answer
    sections = {"models": {"api": provider.model("openai/embed")}, "judge": [{"similarity": {"model": "api"}}]}
    result = ws.run([{"output": f"text {i}", "reference": "far"} for i in range(200)], **sections).results[0]
    assert (result.value, result.models_served) == (pytest.approx(0.6), {"embed-1": 200})
    sent = [request.body["input"] for request in provider.take()]
    assert (sum(map(len, sent)), len(sent) < 10) == (201, True)

    result = ws.run([{"output": text, "reference": "far"} for text in ("a", "bad", "c")], **sections).results[0]
    assert (result.scored, result.errors) == (2, 1)


@pytest.mark.parametrize("embedding", [[[1.0, 0.0], [0.0, 1.0]], [None, 1.0], []], ids=["by token", "NaN", "empty"])
def test_an_embedding_that_is_no_vector_is_an_error(ws, provider, embedding):
    def answer(request):
        data = [{"index": i, "embedding": embedding} for i, _ in enumerate(request.body["input"])]
        return Http(200, {"data": data, "model": "embed-1", "usage": {"prompt_tokens": 9, "total_tokens": 9}})

    provider.answer = answer
    sections = {"models": {"api": provider.model("openai/embed")}, "judge": [{"similarity": {"model": "api"}}]}
    result = ws.run([{"output": "near", "reference": "far"}], **sections).results[0]
    assert (result.scored, result.errors) == (0, 1)


def test_a_text_that_is_forgotten_while_it_waits_still_gets_its_vector(monkeypatch):
    async def vectors_of(model, texts):
        return [[len(text)] for text in texts], None

    async def embed_all():
        gathering, model = embedder.Embedder(vectors_of), Model(model="openai/embed")
        asked = (gathering.embed(model, [text]) for text in ("a", "bb", "ccc", "a"))
        return [vector for [(vector, _)] in await asyncio.wait_for(asyncio.gather(*asked), 60)]

    monkeypatch.setattr(embedder, "_REMEMBERED_TEXTS", 2)
    assert asyncio.run(embed_all()) == [[1], [2], [3], [1]]
