import json

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from support.claims import between, judge_claims
from support.provider import failure, grade
from support.scoring import score, value

CONTEXTS = ["Lifts open at nine.", {"page_content": "Not: Dogs ride free!"}]
ANSWER = "Lifts open at nine. Dogs ride free. It never rains. It snows."


def rag(ws, provider, data, *metrics, **model):
    return ws.run(data, **provider.judging(*metrics or ["faithfulness"], layer="rag", model=provider.model(**model)))


def test_faithfulness_and_its_edges(ws, provider):
    provider.answer = judge_claims
    data = [
        {"id": "mixed", "output": ANSWER, "contexts": CONTEXTS},
        {"id": "refusal", "output": "Sorry, no.", "contexts": CONTEXTS},
        {"id": "empty", "output": "", "contexts": CONTEXTS},
        {"id": "unsourced", "output": "It snows.", "contexts": []},
    ]
    result = rag(ws, provider, data).results[0]
    assert ws.scores("faithfulness") == {"mixed": 0.25, "refusal": None, "empty": 0, "unsourced": 0}
    assert result.details == {"contradicted": 0.2, "unsupported": 0.6, "claims": 5}
    assert (len(provider.received), sum("Not: Dogs" in request.prompt for request in provider.received)) == (4, 1)
    assert ws.audit("faithfulness", "mixed")["details"]["claims"][0] == {
        "claim": "Lifts open at nine.",
        "evidence": "Lifts open at nine.",
        "verdict": "supported",
    }
    out = ws.cli("show").out
    assert 'Contradicted: "Dogs ride free."' in out
    assert "There are no contexts" in out
    assert "1 of 4 cases" in out
    assert "contradicted  Dogs ride free." in ws.cli("audit", ws.scores("faithfulness", "score_id")["mixed"]).out


def test_claims_are_shared_between_metrics_and_runs(ws, provider):
    provider.answer = judge_claims
    case = {
        "input": "When?",
        "output": ANSWER,
        "reference": [ANSWER, "Lifts open at nine. It snows."],
        "contexts": CONTEXTS,
    }
    assert [result.value for result in rag(ws, provider, [case], "faithfulness", "context_recall").results] == [
        0.25,
        0.5,
    ]
    assert len(provider.take()) == 4
    assert rag(ws, provider, [case | {"contexts": [ANSWER]}]).results[0].value == 1
    assert len(provider.take()) == 1
    assert rag(ws, provider, [case], {"faithfulness": {"one_call": True}}).results[0].value == 0.25
    assert len(provider.take()) == 1


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda claims: claims[::-1], 0.25),
        (lambda claims: [c | {"claim": c["claim"].lower().rstrip(".")} for c in claims], 0.25),
        (lambda claims: claims[:1], None),
        (lambda claims: [claims[0]] * 4, None),
        (lambda claims: [c | {"verdict": "probably"} for c in claims], None),
    ],
    ids=["reordered", "retyped", "dropped", "repeated", "vague"],
)
def test_verdicts_must_match_the_claims_one_to_one(ws, provider, edit, expected):
    def answer(request):
        claims = json.loads(judge_claims(request))["claims"]
        return json.dumps({"claims": edit(claims) if "<sources>" in request.prompt else claims})

    provider.answer = answer
    assert rag(ws, provider, [{"output": ANSWER, "contexts": CONTEXTS}]).results[0].value == expected


@pytest.mark.parametrize("model", [{"context_window": 1500}, {}], ids=["declared", "discovered"])
def test_contexts_past_the_window_are_read_in_parts(ws, provider, model):
    too_long = failure(400, "This model's maximum context length is 1500 tokens", "context_length_exceeded")
    provider.answer = lambda request: too_long if len(request.prompt) > 5000 else judge_claims(request)
    long = "Filler text. " * 600 + "Lifts open at nine. " + "More filler. " * 600 + "It snows."
    assert rag(ws, provider, [{"output": ANSWER, "contexts": [long, "Not: It snows"]}], **model).results[0].value == 0.5
    assert any(len(request.prompt) > 5000 for request in provider.received) == (not model)


def test_context_precision_and_answer_relevancy(ws, provider):
    def answer(request):
        if not (passages := request.prompt.split("Passage ")[1:]):
            return grade(1 if "pass" in between("answer", request.prompt) else 5)
        return json.dumps(
            {"passages": [{"number": n, "relevant": "useful" in text} for n, text in enumerate(passages, 1)]}
        )

    provider.answer = answer
    data = [
        {"id": "a", "input": "Q?", "output": "Yes.", "contexts": ["noise", "useful", "noise", "useful too"]},
        {"id": "b", "input": "Q?", "output": "I pass.", "contexts": []},
    ]
    rag(
        ws,
        provider,
        data,
        "context_precision",
        {"context_precision": {"id": "ranked", "ranked": True}},
        "answer_relevancy",
    )
    assert ws.scores("context_precision") == ws.scores("ranked") == {"a": 0.5, "b": 0}
    assert ws.scores("answer_relevancy") == {"a": 1, "b": 0}
    assert len(provider.received) == 3


def test_the_local_judge_checks_sentences_against_windows(ws):
    long = "The weather report follows shortly. " * 150 + "The museum opens at nine in the morning."
    data = [
        {"id": "a", "output": "The museum opens at nine. Tickets cost 50 euros. I don't know more.", "contexts": [long]}
    ]
    ws.run(data, judge_model="local", rag=["faithfulness"])
    claims = ws.audit("faithfulness", "a")["details"]["claims"]
    assert [(claim["verdict"], claim["evidence"]) for claim in claims] == [
        ("supported", "The museum opens at nine in the morning."),
        ("unsupported", ""),
    ]


DOCUMENTS = st.sampled_from([f"d{i}" for i in range(12)])
MEASURES = {
    "P_5": ("precision", 5),
    "set_P": ("precision", None),
    "recall_5": ("recall", 5),
    "recip_rank": ("mrr", None),
}
MEASURES |= {"map": ("map", None), "map_cut_5": ("map", 5), "ndcg": ("ndcg", None), "ndcg_cut_5": ("ndcg", 5)}
MEASURES |= {"Rprec": ("r_precision", None), "success_5": ("hit", 5)}


@given(
    st.lists(DOCUMENTS, unique=True, min_size=1),
    st.dictionaries(DOCUMENTS, st.integers(0, 3), min_size=1),
    st.integers(1, 2),
)
def test_retrieval_equals_trec_eval(ranking, relevance, level):
    oracle = pytrec_eval.RelevanceEvaluator({"q": relevance}, set(MEASURES), relevance_level=level)
    expected = oracle.evaluate({"q": {document: -float(rank) for rank, document in enumerate(ranking)}})["q"]
    case = {"retrieved_ids": ranking, "relevance": relevance}
    ours = {
        name: value("retrieval", None, case=case, measure=m, k=k, relevant_from=level)
        for name, (m, k) in MEASURES.items()
    }
    assert ours == pytest.approx(expected)


def test_a_document_counts_once_and_ids_match_as_text():
    assert value("retrieval", None, case={"retrieved_ids": [7, "7"], "relevance": ["7", 8]}, measure="recall") == 0.5


def test_documents_may_be_objects():
    case = {
        "retrieved_ids": [{"id": "a"}, {"id": "b"}],
        "relevance": [{"id": "a", "grade": 0}, {"id": "b", "grade": 2}],
    }
    assert score("retrieval", "", case=case, measure="mrr").value == 0.5
    assert score("retrieval", "", case=case | {"retrieved_ids": [{"title": "a"}]}).status == "error"


def test_a_grade_in_words_is_an_error_and_a_blank_one_is_no_judgement():
    def scored(relevance):
        return score("retrieval", "", case={"retrieved_ids": ["b", "a"], "relevance": relevance}, measure="mrr")

    in_words = scored({"a": 1, "b": "high"})
    assert in_words.status == "error"
    assert "`b`" in in_words.reason
    assert scored({"a": 1, "b": ""}).value == 0.5
    assert scored({"b": None}).status == "skipped"


RETRIEVED = ["useful", "noise", "more noise", "other noise"]


@pytest.mark.parametrize(
    ("contexts", "share"),
    [
        ([RETRIEVED], 0.25),
        ([RETRIEVED[:3], RETRIEVED[3:]], 0.25),
        ([[{"text": text} for text in RETRIEVED]], 0.25),
        (json.dumps(RETRIEVED), 0.25),
        ([[text, 0.5] for text in RETRIEVED], 0.25),
        ([["Title", text] for text in RETRIEVED], 0.25),
        ([[[text, 0.5] for text in RETRIEVED]], 0.25),
        ({"text": RETRIEVED, "title": list("abcd")}, None),
        ([["useful", 0.5]], 1),
        ({"text": "useful"}, 1),
        ([[]], 0),
        ({"ids": [list("abcd")], "documents": [RETRIEVED]}, None),
        (dict(zip("abcd", RETRIEVED, strict=True)), None),
        ([{"documents": RETRIEVED}], None),
        ([{"text": RETRIEVED}], None),
        ([json.dumps(RETRIEVED)], 0.25),
        ([[*RETRIEVED, None]], 0.25),
    ],
)
def test_one_useful_passage_does_not_stand_for_a_whole_result(ws, provider, contexts, share):
    def answer(request):
        passages = enumerate(request.prompt.split("Passage ")[1:], 1)
        return json.dumps({"passages": [{"number": n, "relevant": "useful" in text} for n, text in passages]})

    provider.answer = answer
    ws.write("tasks/bot.py", f"def search(input):\n    return {{'contexts': {contexts!r}}}\n")
    judged = provider.judging("context_precision", layer="rag")
    ws.run([{"id": "c", "input": "Q?"}], targets={"bot": {"python": "search"}}, **judged)
    assert ws.scores("context_precision") == {"c": share}
    ws.run([{"id": "c", "input": "Q?", "contexts": contexts}], **judged)
    assert ws.scores("context_precision") == {"c": share}
    ws.cli("check", "spec.yaml")
