"""Only the answer is scored, whatever it comes wrapped in."""

import csv
import json
from unittest.mock import ANY

import pytest
from support.provider import Http
from support.scoring import value

import evalstack
from evalstack.core.cases import as_text
from evalstack.core.messages.answers import with_bare_answers
from evalstack.core.results.scores import Output

QUESTION = {"input": "Is it Paris or Rome?", "reference": "Paris"}


def result_of(returned):
    spec = {"name": "shapes", "objective": ["contains"]}
    return evalstack.run(spec, data=[QUESTION], target=lambda input: returned).results[0]


ASKED = {"role": "user", "content": QUESTION["input"]}
THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Paris?"}]}
SAID = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "To Rome."}]}]
BLOCKS = [{"type": "thinking", "thinking": "Paris?"}, *({"type": "text", "text": text} for text in ("To ", "Rome."))]
MESSAGE = {"role": "assistant", "content": "To Rome.", "reasoning_content": "Paris?"}
WRAPPED = {
    "parts": BLOCKS,
    "text parts": BLOCKS[1:],
    "chat": {"id": "1", "choices": [{"message": MESSAGE, "finish_reason": "stop"}]},
    "chat as text": json.dumps({"choices": [{"message": MESSAGE}]}),
    "completion": {"object": "text_completion", "choices": [{"text": "<think>Paris?</think>To Rome."}]},
    "responses": {"object": "response", "instructions": "Say Paris.", "error": None, "output": [THOUGHT, *SAID]},
    "responses' output": [THOUGHT, *SAID],
    "anthropic": {"type": "message", "role": "assistant", "content": BLOCKS, "stop_reason": "end_turn"},
    "gemini": {"candidates": [{"content": {"parts": [{"text": "Paris?", "thought": True}, {"text": "To Rome."}]}}]},
    "bedrock": {"output": {"message": {"role": "assistant", "content": [{"text": "To Rome."}]}}},
    "ollama": {"model": "m", "done": True, "message": {"role": "assistant", "content": "To Rome.", "thinking": "?"}},
    "ollama's generate": {"model": "m", "done": True, "response": "To Rome.", "thinking": "Paris?"},
    "message": MESSAGE | {"tool_calls": None},
    "messages": [ASKED, MESSAGE],
    "thanked": [ASKED, MESSAGE, {"role": "user", "content": "Thanks."}],
    "langchain": {"messages": [{"type": "human", "content": "Paris?"}, {"type": "ai", "content": "To Rome."}]},
}
FAILED = {
    "only the question": [ASKED],
    "the question as a mapping": {"messages": [ASKED]},
    "an earlier answer": [{"role": "user", "content": "Hi."}, MESSAGE, ASKED],
    "failed": {"object": "response", "output": [], "error": {"message": "Overloaded"}},
    "no choice": {"object": "chat.completion", "choices": []},
    "filtered": {"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]},
    "blocked": {"promptFeedback": {"blockReason": "SAFETY"}},
    "an error": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "an unknown part": [BLOCKS[0], {"type": "hologram"}],
}
DATA = [
    {"question": "Where?", "choices": ["Paris", "Rome"]},
    {"candidates": [{"name": "Ada", "content": "A CV."}]},
    [{"name": "Ada", "role": "user"}, {"name": "Bo", "role": "assistant"}],
    {"role": "editor", "content": "Fix the title."},
    [{"type": "text", "text": "Pick one."}, {"type": "button", "label": "Yes"}],
    [{"type": "text", "text": "Name", "required": True}],
    [{"type": "reasoning", "text": "It rains."}, {"type": "action", "text": "Stay."}],
    {"type": "model", "reasoning": "It is the cheapest."},
    [{"text": "Paris"}, {"text": "Rome"}],
    {"error": {"code": 404, "message": "No such order."}},
    {"message": "Done.", "done": True},
    '[{"type": "text", "text": "A model was asked to write this."}]',
    [],
]


def answered(ws, provider, source, outputs, **sections):
    """A run in which each case gets its own of the outputs."""
    data = [QUESTION | {"id": name, "name": name} for name in outputs]
    if source == "function":
        ws.last = evalstack.run({"name": "shapes"} | sections, data=data, target=lambda input, name: outputs[name])
    elif source == "service":
        provider.answer = lambda request: Http(200, as_body(outputs[request.body["name"]]))
        http = {"url": provider.url, "body": {"q": "{{ input }}", "name": "{{ name }}"}}
        ws.run(data, targets={"bot": {"http": http}}, **sections)
    elif source == "csv":
        with (ws.folder / "cases.csv").open("w", newline="") as file:
            rows = ([name, *QUESTION.values(), as_text(output)] for name, output in outputs.items())
            csv.writer(file).writerows([["id", *QUESTION, "output"], *rows])
        ws.run("cases.csv", **sections)
    else:
        ws.run([row | {"output": outputs[row["id"]]} for row in data], **sections)


def as_body(output):
    return output if isinstance(output, dict) else {"output": output}


@pytest.mark.parametrize("source", ["recorded", "csv", "function", "service"])
def test_a_wrapped_answer_is_scored_alone_and_a_failure_passes_no_ban(ws, provider, source):
    objective = [{"regex": "^To Rome.$"}, {"contains": {"value": "Paris", "negate": True}}]
    answered(ws, provider, source, WRAPPED | FAILED, objective=objective)
    assert ws.scores("regex") == ws.scores("contains") == dict.fromkeys(WRAPPED, 1) | dict.fromkeys(FAILED)
    assert {ws.scores("contains", "status")[name] for name in FAILED} == {"error"}


@pytest.mark.parametrize("answer", DATA)
def test_an_answer_that_is_json_stays_as_it_is(answer):
    assert Output({"output": answer, "reference": answer}).fields == {"output": answer, "reference": answer}


def test_a_reference_is_unwrapped_unless_it_is_a_dialogue():
    for name, expected in (("anthropic", "To Rome."), ("thanked", [ASKED, ANY, ANY])):
        assert with_bare_answers({"reference": WRAPPED[name]})["reference"] == expected


@pytest.mark.parametrize("source", ["function", "service"])
def test_an_output_beside_the_reply_that_it_was_made_from_is_the_answer(ws, provider, source):
    raw = {"role": "assistant", "content": "Paris or Rome"}
    beside = {"message": {"message": raw, "model": "small"}, "choices": {"choices": [{"message": raw}]}, "itself": raw}
    answers = {name: {"output": "Rome"} | reply for name, reply in beside.items()}
    answered(ws, provider, source, answers, objective=[{"regex": "^Rome$"}])
    assert ws.scores("regex") == dict.fromkeys(beside, 1)


def test_messages_stand_in_for_an_output_of_none(ws):
    assert result_of({"output": None, "messages": [ASKED, {"role": "assistant", "content": "Paris"}]}).value == 1
    assert result_of({"output": None, "messages": [ASKED]}).errors == result_of({"messages": []}).errors == 1


def test_the_history_that_a_function_hands_back_is_not_its_answer(ws):
    case = {"input": "And of Italy?", "messages": [ASKED, MESSAGE], "reference": "Rome"}
    spec = {"name": "echo", "objective": ["contains"]}
    for target in (lambda input, messages: messages, lambda input, messages: {"messages": messages}):
        assert evalstack.run(spec, data=[case], target=target).results[0].errors == 1


def test_a_function_does_not_supply_what_it_is_checked_against(ws):
    returned = {"same": "Paris", "other": "Rome"}
    data = [{"id": name, "input": name, "city": "Paris", "reference": "Paris"} for name in returned]
    for check in ({"fields": {"reference": "city"}}, {"when": "city == 'Paris'"}):
        ws.last = evalstack.run(
            {"name": "own", "objective": [{"exact_match": check}]},
            data=data,
            target=lambda input: dict.fromkeys(("output", "city"), returned[input]),
        )
        assert ws.scores("exact_match", "status") == {"same": "scored", "other": "error"}
    assert "`returns`" in ws.scores("exact_match", "reason")["other"]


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
