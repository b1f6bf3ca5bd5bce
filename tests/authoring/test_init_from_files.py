"""`init --from` on the files that people have."""

import json
import zipfile

import pytest

import evalstack
from evalstack.core.disk.yamltext import read_yaml


def init(ws, name, content=None):
    if content is not None:
        ws.write(name, "".join(f"{json.dumps(row)}\n" for row in (content if isinstance(content, list) else [content])))
    return ws.cli("init", "--from", name, "--judge", "openai/grader", "--json").json["spec"]


def metrics(ws, spec):
    return [step["metric"] for step in ws.cli("check", spec, "--json").json["steps"] if step["metric"]]


def values(spec):
    return {result.metric: result.value for result in evalstack.run(spec).results}


@pytest.mark.parametrize(
    ("row", "metric", "answer"),
    [
        ({"question": "Pears?", "answer": "She has 2 * 3 pears in all her bags.\n#### 6"}, "numeric", "6"),
        ({"problem": "Pears?", "solution": "She has two bags of 3 pears, so 6.", "answer": "6"}, "numeric", "6"),
        ({"question": "Pears?", "gold": "She has 2 bags of 3 pears. The answer is 6."}, "numeric", "6"),
        ({"question": "Red?", "choices": ["Venus", "Mars"], "answer": 1}, "choice", "B"),
        ({"question": "Red?", "options": ["Venus", "Mars"], "answer": "Mars"}, "choice", "B"),
        ({"question": "Red?", "A": "Venus", "B": "Mars", "C": "Earth", "answerKey": "B"}, "choice", "B"),
    ],
)
def test_a_set_without_answers_gets_a_target_to_fill_in(ws, row, metric, answer):
    spec = init(ws, "exam.jsonl", [row])
    assert evalstack.run(spec).status == "incomplete"
    source = (ws.folder / "tasks/system_exam.py").read_text()
    ws.write("tasks/system_exam.py", f"{source.partition('raise')[0]}return {answer!r}\n")
    assert values(spec) == {metric: 1}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
    ],
)
def test_the_answer_of_a_conversation_is_its_last_message(ws, row):
    spec = init(ws, "chats.jsonl", [row])
    assert metrics(ws, spec) == ["length", "helpfulness"]
    [tried] = ws.cli("try", spec, "--metric", "length", "--json").json["cases"]
    assert tried["steps"][0]["value"] == 1


def test_old_scores_are_neither_slices_nor_fields(ws):
    scores = [{"answer_correctness": n % 3 / 2, "mine": n % 3 / 2, "rating": n % 3 + 1} for n in range(15)]
    rows = [{"input": f"Q{n}", "output": "A", **old, "level": n % 3 + 1} for n, old in enumerate(scores)]
    assert read_yaml(ws.folder / init(ws, "old.jsonl", rows)).data["dataset"] == {
        "path": "../old.jsonl",
        "slices": ["level"],
    }


def sample(number, epoch, answer):
    parts = [{"type": "reasoning", "reasoning": "A?"}, {"type": "text", "text": "attachment://7f"}]
    output = {"choices": [{"message": {"role": "assistant", "content": parts}}]}
    given = {"id": number, "epoch": epoch, "input": "Red?", "choices": ["Venus", "Mars"], "target": "B"}
    return given | {"output": output, "attachments": {"7f": answer}, "scores": {"choice": {"value": "C"}}}


def ranked(number, *likelihoods):
    requests = {f"gen_args_{n}": {"arg_0": "Red?", "arg_1": text} for n, text in enumerate([" Venus", " Mars"])}
    replies = [[str(each), "False"] for each in likelihoods]
    given = {"doc_id": number, "target": "1", "arguments": requests}
    return given | {"resps": [[reply] for reply in replies], "filtered_resps": replies}


def written(number, name, reply):
    given = {"doc_id": number, "target": "2 * 3 #### 6", "arguments": [["Pears?", {"until": []}]], "filter": name}
    return given | {"resps": [[reply]], "filtered_resps": ["[invalid]"]}


SAMPLES = [sample(1, 1, "ANSWER: B"), sample(1, 2, "ANSWER: A")]
TEST_CASES = [{"input": "Pears?", "actualOutput": answer, "expectedOutput": "6", "success": True} for answer in "67"]


@pytest.mark.parametrize(
    ("name", "content", "metric"),
    [
        ("a.json", {"testRunData": {"testCases": TEST_CASES}}, "numeric"),
        ("a.json", {"testCases": TEST_CASES, "metricsScores": [{"metric": "x"}]}, "numeric"),
        ("a.json", {"eval": {"task": "x"}, "samples": SAMPLES, "reductions": [{"scorer": "x"}]}, "choice"),
        ("a.eval", None, "choice"),
        ("a.jsonl", [ranked(0, -9, -1), ranked(1, -2, -10)], "choice"),
        ("a.jsonl", [written(n, name, f"So {6 + n}.") for name in ("strict", "loose") for n in (0, 1)], "numeric"),
    ],
)
def test_another_tools_log_is_scored_again(ws, name, content, metric):
    with zipfile.ZipFile(ws.folder / "a.eval", "w") as archive:
        for each in SAMPLES:
            archive.writestr(f"samples/1_epoch_{each['epoch']}.json", json.dumps(each))
    assert values(init(ws, name, content)) == {metric: 0.5}


def test_a_run_says_why_bleu_is_0(ws):
    ws.spec([{"output": "good morning", "reference": "good morning"}], objective=["bleu"])
    assert "no output has four words: use `chrf`" in ws.cli("run", "spec.yaml").out


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"retrieved_ids": ["a"], "relevance": ["a"]}], ["retrieval"]),
        ([{"output": "Oslo", "reference": [f"town {n % 2}", "a town"]} for n in range(9)], ["exact_match", "token_f1"]),
        ([{"messages": [{"role": "assistant", "content": [{"type": "text", "text": "Hello"}]}]}], ["helpfulness"]),
    ],
)
def test_only_what_fits_the_data_is_proposed(ws, rows, expected):
    assert metrics(ws, init(ws, "a.jsonl", rows)) == expected


def test_a_damaged_inspect_archive_is_named(ws):
    with zipfile.ZipFile(path := ws.folder / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/1.json", json.dumps(SAMPLES[0]))
    content = bytearray(path.read_bytes())
    content[content.index(b"1.json") + len("1.json")] = 0xFF  # the first byte of what is packed
    path.write_bytes(content)
    assert "This archive cannot be read" in ws.cli("init", "--from", "log.eval", code=2).err


@pytest.mark.parametrize(
    "log", [{"messages": [{"role": "user", "content": [{"type": "hologram"}]}]}, {"tool_calls": [{"x": 1}]}]
)
def test_a_log_that_no_metric_reads_stops_neither_init_nor_check(ws, log):
    spec = init(ws, "logs.jsonl", [{"input": "Capital?", "output": "Paris", "reference": "Paris", **log}])
    assert metrics(ws, spec) == ["exact_match", "token_f1"]
