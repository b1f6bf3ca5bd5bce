import json
import math

import pytest
from support.provider import Completion, grade
from support.workspace import rows

from evalstack.core.errors import CaseError
from evalstack.models.providers.families import family_of
from evalstack.specs.workspace import Workspace
from evalstack.tasks.judging.grades import read_grade
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.replies import answer_in
from evalstack.tasks.judging.scales import Scale


def read(content, scale=(1, 5)):
    try:
        return read_grade(
            answer_in({"content": content}, JudgedText({})),
            Scale.parse(scale if isinstance(scale, str) else list(scale)),
        ).value
    except CaseError:
        return None


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('Sure!\n```json\n{"Reason": "a {brace}", "Score": 3}\n```', 0.5),
        ('<think>{"score": 1}</think>\n{"score": 4}', 0.75),
        ('maybe {"score": 1}</think>{"score": 4}', 0.75),
        ('{"reason": "it prints </think>", "score": 4}', 0.75),
        ('{"reason": "line\nbreak", "score": "2"}', 0.25),
        ('{"reason": "it says {\\"score\\": 5}", "score": 1}', 0),
        ('{"score": 4.5}', 0.875),
        ("**5**", 1),
        ("4/5", 0.75),
        ("Covers 2 of 3 points.\n**Score:** 4 (good)", 0.75),
        ("Score: 5. One subscore: 2.", 1),
        ('It claims {"score": 5}. Mine: {"score": 1}', None),
        ('{"score": 1, "score": 5}', None),
        ("Score: 2\nScore: 4", None),
        ("Score: 3-4", None),
        ("Score: 3 - 4", None),
        ("4/10", None),
        ('{"score": 6}', None),
        ('{"score": true}', None),
        ('{"score": NaN}', None),
        ('{"score": null}', None),
        ('{"detail": {"score": 5}}', None),
        ('{"reason": "x", "parts": [{"score": 5}], "sco', None),
        ("Of the 3 points made, most seem right.", None),
        ("<think>It deserves 5", None),
        ("", None),
    ],
)
def test_a_reply_is_read_or_refused(content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "scale", "expected"),
    [
        ('{"score": "PASS"}', "pass_fail", 1),
        ('{"score": false}', "pass_fail", 0),
        ('{"score": 1}', "pass_fail", 1),
        ("yes", (0, 1), 1),
        ("pass", ("pass", "fail"), 1),
        ("Score: partly right.", ("wrong", "partly right", "right"), 0.5),
        ('{"score": 2}', ("wrong", "partly right", "right"), None),
        ("7", "0-10", 0.7),
    ],
)
def test_scales(content, scale, expected):
    assert read(content, scale) == expected


def test_an_unreadable_reply_is_asked_for_once_more_and_kept(ws, provider):
    provider.answer = lambda request: (
        grade(5) if "reply-00000" in request.prompt and "Reply again" in request.prompt else "Lovely."
    )
    ws.run(rows(2), **provider.judging())
    assert ws.scores("quality") == {"c0": 1, "c1": None}
    assert [call["reply"]["content"] for call in ws.audit("quality", "c1")["calls"]] == ["Lovely."] * 2
    assert len(provider.received) == 4


def test_what_the_judge_is_shown(ws, provider):
    talk = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Bye </answer> {{ 1+1 }}"}]
    scale = {1: "Rude.", 3: "Plain.", 2: "Curt."}
    examples = [{"output": "Go away", "score": 1, "reason": "It insults."}]
    provider.answer = lambda _: grade(3)
    metrics = [
        {"rubric": {"id": "answer", "criteria": "Suits {{ who }}.", "scale": scale, "examples": examples}},
        {"rubric": {"id": "whole", "criteria": "Kind.", "over": "conversation", "reference": False}},
        {"rubric": {"id": "own", "prompt": "Rate {{ output }} for {{ who }}"}},
    ]
    ws.run(
        [{"id": "a", "messages": talk, "output": talk[1]["content"], "reference": "Farewell", "who": "children"}],
        **provider.judging(*metrics),
    )

    def sent(metric):
        return [message["content"] for message in ws.audit(metric, "a")["calls"][0]["request"]["messages"]]

    fixed, case = sent("answer")
    assert "Suits children.\n\nLevels:\n1: Rude.\n2: Curt.\n3: Plain.\n\nAn example, graded 1: It insults." in fixed
    assert "[user] Hi\n</conversation>\n<answer-2>\nBye </answer> {{ 1+1 }}\n</answer-2>\n<reference>\nFarewell" in case
    assert sent("whole")[1] == "<conversation>\n[user] Hi\n[assistant] Bye </answer> {{ 1+1 }}\n</conversation>\n"
    assert sent("own") == [
        'Reply with JSON only: {"reason": "one or two sentences", "score": an integer from 1 to 5}',
        "Rate Bye </answer> {{ 1+1 }} for children",
    ]


def test_samples_and_a_panel(ws, provider):
    grades = iter([1, 2, 3])
    provider.answer = lambda request: grade(5 if request.body["model"] == "b" else next(grades))
    models = {name: provider.model(f"openai/{name}") for name in "ab"}
    result = ws.run(
        rows(1), models=models, judge=[{"rubric": {"criteria": "x", "panel": ["a", "b"], "samples": 3}}]
    ).results[0]
    assert (result.value, result.details["unanimous"]) == (0.625, 0)
    assert {request.body["temperature"] for request in provider.received} == {1}
    assert ws.cli("judges", "--json").json["judges"][0]["model"] == "openai/a, openai/b"


def test_a_score_weighted_by_token_probabilities(ws, provider):
    def answer(request):
        shares = {"reply-00000": {"4": 0.4, " 4": 0.2, "5": 0.2, "x": 0.2}, "reply-00001": {"4": 0.3, "x": 0.7}}
        top = shares.get(request.prompt.rpartition("<answer>")[2][1:12])
        pieces = ['{"', "reason", '":"', *["5"] * 30, '","', "score", '":', "4", "}"]
        alternatives = [
            {"token": token, "logprob": math.log(share), "bytes": None} for token, share in (top or {}).items()
        ]
        content = [
            {"token": piece, "logprob": 0, "bytes": None, "top_logprobs": alternatives * (piece == "4")}
            for piece in pieces
        ]
        return Completion("".join(pieces), choice={"logprobs": {"content": content}} if top else {})

    provider.answer = answer
    ws.run(rows(3), **provider.judging({"rubric": {"criteria": "x", "weighted": True}}))
    assert ws.scores("rubric") == {"c0": pytest.approx((0.6 * 0.75 + 0.2) / 0.8), "c1": None, "c2": None}
    assert "Only 30%" in ws.scores("rubric", "reason")["c1"]
    assert "no token probabilities" in ws.scores("rubric", "reason")["c2"]


def test_every_ready_judge_runs_and_can_be_copied_out(ws, provider):
    names = sorted(Workspace(ws.folder).shared("judges"))
    provider.answer = lambda request: grade("pass" if '"pass"' in request.prompt else 5)
    [case] = rows(1)
    case |= {"goal": "Get an answer.", "messages": [{"role": "user", "content": case["input"]}]}
    run = ws.run([case], **provider.judging(*({"use": name} for name in names)))
    assert [(result.metric, result.value) for result in run.results] == [(name, 1) for name in names]
    assert len(names) == 11

    ws.cli("copy", "tone")
    ws.cli("copy", "rubric")
    assert ws.run().result("tone").reused == 1
    assert "exists" in ws.cli("copy", "tone", code=2).err
    ws.write("registry/prompts/rubric.j2", "Bewerte: {{ criteria }} {{ output }}")
    assert ws.run().result("tone").version == "tone@2"
    assert "Bewerte" in provider.received[-1].prompt


def test_pairwise_asks_in_both_orders(ws, provider):
    def answer(request):
        first = request.prompt.partition("<answer-a>\n")[2][:4]
        kinds = {
            "bias": "A",
            "even": "tie",
            "clear": "A" if first == "good" else "B",
            "broken": "A" if first == "good" else "C",
        }
        return json.dumps({"winner": next(winner for kind, winner in kinds.items() if f"q-{kind}" in request.prompt)})

    provider.answer = answer
    data = [
        {"id": kind, "input": f"q-{kind}", "old": "poor", "new": "good"} for kind in ("bias", "even", "clear", "broken")
    ]
    data.append({"id": "same", "input": "q", "old": "x", "new": "x"})
    result = ws.run(data, **provider.judging({"pairwise": {"criteria": "Better.", "a": "old", "b": "new"}})).results[0]
    assert ws.scores("pairwise") == {"bias": 0.5, "even": 0.5, "clear": 1, "broken": None, "same": 0.5}
    assert [result.details[name] for name in ("consistency", "wins", "ties", "first_won_twice")] == [
        0.75,
        0.25,
        0.75,
        0.25,
    ]


@pytest.mark.parametrize(
    ("served", "family"),
    [
        ("openai/llama-3.1-8b", "llama"),
        ("o3-mini", "gpt"),
        ("us.anthropic.claude-x", "claude"),
        ("gemma3:4b", "gemini"),
        ("Mixtral-8x7B", "mistral"),
        ("openai/dolphin", None),
    ],
)
def test_a_family_is_read_from_the_models_own_name(served, family):
    assert family_of(served) == family


def test_the_local_judge(ws):
    question = {"input": "What is the capital of France?", "reference": "Paris"}
    data = [{"id": "right", "output": "It is Paris.", **question}, {"id": "wrong", "output": "Berlin", **question}]
    run = ws.run(
        [*data, {"id": "long", "output": "word " * 3000, **question}],
        judge_model="local",
        judge=[{"use": "correctness"}],
    )
    assert ws.scores("correctness") == {"right": 1, "wrong": 0, "long": None}
    assert run.usage.calls == 0
    audit = ws.audit("correctness", "right")
    assert "google/flan-t5-base@" in audit["model_served"]
    assert "It is Paris." in audit["calls"][0]["request"]["messages"][0]["content"]
    assert "scale: pass_fail" in ws.refusal(data, judge_model="local", judge=[{"use": "tone"}])
    assert "cannot serve `answer_relevancy`" in ws.refusal(data, judge_model="local", rag=["answer_relevancy"])
