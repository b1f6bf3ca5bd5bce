"""Only the answer is scored, whatever it comes wrapped in."""

import pytest
from support.provider import Http
from support.scoring import value

import evalstack

QUESTION = {"input": "Is it Paris or Rome?", "reference": "Paris"}


def result_of(returned):
    spec = {"name": "shapes", "objective": ["contains"]}
    return evalstack.run(spec, data=[QUESTION], target=lambda input: returned).results[0]


@pytest.mark.parametrize("said", ["Rome", "Paris"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda said: [{"type": "thinking", "thinking": "Paris?"}, {"type": "text", "text": said}],
        lambda said: {"choices": [{"message": {"role": "assistant", "content": said, "reasoning_content": "Paris?"}}]},
        lambda said: [{"role": "user", "content": QUESTION["input"]}, {"role": "assistant", "content": said}],
    ],
)
def test_neither_thoughts_nor_the_question_earn_credit(ws, wrap, said):
    assert result_of(wrap(said)).value == (said == "Paris")


def test_recorded_parts_of_thought_earn_none(ws):
    output = [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Paris?"}]}, "Rome"]
    assert ws.run([QUESTION | {"output": output}], objective=["contains"]).results[0].value == 0


def test_an_answer_with_its_passages_is_an_error(ws):
    assert result_of(("Rome", ["Paris is the capital."])).errors == 1


def test_a_blank_answer_beside_an_error_passes_no_ban(ws, provider):
    provider.answer = lambda request: Http(200, {"output": "", "error": "upstream timeout"})
    targets = {"bot": {"http": {"url": f"{provider.url}/chat", "body": {"q": "{{ input }}"}}}}
    run = ws.run([QUESTION], targets=targets, objective=[{"contains": {"value": "idiot", "negate": True}}])
    assert (run.results[0].scored, run.results[0].errors) == (0, 1)


def test_a_metric_that_contradicts_itself_gives_no_score(ws):
    def torn(output):
        return {"pass": False, "score": 1}

    assert evalstack.run({"name": "torn", "objective": [torn]}, data=[{"output": "a"}]).results[0].errors == 1


def test_a_line_break_within_json_hides_no_phrase():
    assert value("contains", {"answer": "as an\nAI"}, value="as an AI", negate=True) == 0
