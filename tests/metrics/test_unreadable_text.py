"""A local model scores no text that it cannot read, and a folder's model is the one that lies there now."""

from functools import cache

import pytest
from support.scoring import metric, score

from evalstack.core.errors import Halt
from evalstack.models.local.readability import unreadable

THAI, CHINESE, RUSSIAN = "วันนี้อากาศดีมาก", "今天天气很好，我们去公园散步吧", "Сегодня очень хорошая погода"
FOREIGN = [
    THAI,
    CHINESE,
    RUSSIAN,
    "오늘 날씨가 좋아요",
    "今日はいい天気ですね",
    "الطقس جميل اليوم",
    "Σήμερα έχει καλό καιρό",
]
FOREIGN += ["Я купил новый iPhone вчера", "Москва", "是", "OK Google, 今天天气怎么样我想知道"]
LEGITIMATE = ["Thanks🙂", "👍", "Done ✅🎉🎉🎉", "Dvořák", "Łódź", "São Paulo", "2π", "5 Ω", "It is 12 °C — “mild”."]
LEGITIMATE += ["The author is 村上春樹.", "By Фёдор Достоевский", "It is สมชาย ใจดี", "Größere Änderungen sind nötig"]
ENGLISH_MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base", "google/flan-t5-base"]


@cache
def tokenizer(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


@pytest.mark.parametrize("model", ENGLISH_MODELS)
def test_an_english_model_reads_names_and_emoji_but_no_other_script(model):
    assert [text for text in FOREIGN if not unreadable(tokenizer(model), text)] == []
    assert [text for text in LEGITIMATE if unreadable(tokenizer(model), text)] == []


@pytest.mark.parametrize("name", ["similarity", "bertscore"])
def test_the_suggested_model_reads_them_all(name):
    suggested = tokenizer(metric(name).multilingual)
    assert [text for text in FOREIGN + LEGITIMATE if unreadable(suggested, text)] == []


@pytest.mark.parametrize(
    ("name", "options"),
    [("similarity", {}), ("bertscore", {}), ("answer_similarity", {"model": "cross-encoder/stsb-distilroberta-base"})],
)
def test_an_embedding_metric_names_a_model_that_can_read_it(name, options):
    scorer = metric(name, **options)
    pairs = [(THAI, "ฉันต้องการคืนเงิน"), ("Paris", "Paris"), (CHINESE, "Paris"), ("Paris", RUSSIAN)]
    scores = scorer.score_all([{"output": output, "reference": reference} for output, reference in pairs])
    assert [each.status for each in scores] == ["error", "scored", "error", "error"]
    assert f'the Thai letters of "{THAI}"' in scores[0].reason
    assert scorer.multilingual in scores[0].reason
    assert score(name, "Paris", [RUSSIAN, "Paris"], **options).value == pytest.approx(scores[1].value, abs=1e-4)


def test_only_local_scores_of_the_first_revision_are_void():
    served = {"model": "openai/embed", "api_base": "http://127.0.0.1:1/v1"}
    assert metric("similarity").lineage.own.content["revision"] == 2
    assert metric("similarity", model=served).lineage.own.content["revision"] == 1
    assert "reading" in metric("faithfulness", model={"model": "local"}).lineage.own.content


def test_the_local_judge_refuses_what_it_cannot_read(ws):
    known = "The capital of France is Paris."
    data = [
        {"id": "answer", "output": "ลอนดอน", "reference": "Paris", "contexts": [known]},
        {"id": "sources", "output": known, "reference": "ปารีส", "contexts": [THAI]},
        {"id": "among others", "output": known, "reference": ["ปารีส", "Paris"], "contexts": [THAI, known]},
        {"id": "perhaps there", "output": "Cats can fly.", "reference": "Paris", "contexts": [THAI, known]},
    ]
    data = [row | {"input": "What is the capital of France?"} for row in data]
    ws.run(data, judge_model="local", judge=[{"use": "correctness"}], rag=["faithfulness"])
    assert ws.scores("correctness") == {"answer": None, "sources": None, "among others": 1, "perhaps there": 0}
    assert ws.scores("faithfulness") == {"answer": None, "sources": None, "among others": 1, "perhaps there": None}
    assert "cannot read the Thai letters" in ws.scores("correctness", "reason")["answer"]
    assert "such as openai/" in ws.scores("faithfulness", "reason")["sources"]


def test_a_folder_that_changes_within_a_process_is_another_model(tmp_path):
    import torch
    from transformers import BertConfig, BertModel

    def train(seed):
        torch.manual_seed(seed)
        config = BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
        BertModel(config).save_pretrained(tmp_path)
        tokenizer(ENGLISH_MODELS[0]).save_pretrained(tmp_path)
        return metric("bertscore", model={"model": str(tmp_path)}, hidden_layer=1)

    case = [{"output": "Knead the dough.", "reference": "Paris is large."}]
    first, again, other = ((each.lineage.own.hash, each.score_all(case)[0].value) for each in map(train, (1, 1, 2)))
    assert first == again
    assert other[0] != first[0]
    assert other[1] != first[1]

    planned = train(3)
    assert planned.lineage.own.hash != other[0]
    train(4)
    with pytest.raises(Halt, match="changed during the run"):
        planned.score_all(case)
