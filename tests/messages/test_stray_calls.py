"""A forbidden call does not pass its gate for standing in an unusual place."""

import json

import pytest
from pydantic import BaseModel
from support.provider import Http

import evalstack
from evalstack.authoring.peer_logs import read_peer_log
from evalstack.core.messages import ToolCall
from evalstack.core.messages.made_calls import with_further_calls

CALL = {"id": "1", "type": "function", "function": {"name": "web_search", "arguments": "{}"}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
ASKED = {"role": "user", "content": "Weather?"}
BAN = {"agent": [{"tool_selection": {"forbidden": ["web_search"]}}], "gates": [{"metric": "tool_selection", "min": 1}]}


class Completion(BaseModel):
    choices: list[dict]


def test_a_function_may_return_its_calls_in_other_forms(ws):
    returned = {
        "alias": {"output": "Snow.", "tools_called": [CALL]},
        "camel": {"output": "Snow.", "toolCalls": [CALL]},
        "messages": [ASKED, CALLING],
        "reply": Completion(choices=[{"message": CALLING}]),
        "earlier": [ASKED, CALLING, ASKED, {"role": "assistant", "content": "Snow."}],
        "data": {"tool": "web_search", "role": "plumber"},
    }
    data = [{"id": name, "input": name} for name in returned]
    ws.last = evalstack.run({"name": "ban"} | BAN, data=data, target=lambda input: returned[input])
    assert ws.scores("tool_selection") == dict.fromkeys(returned, 0) | {"earlier": 1, "data": 1}


@pytest.mark.parametrize("recorded", [{"tool_calls": []}, {"messages": [ASKED]}])
def test_a_column_of_the_data_does_not_stand_in_for_calls_that_are_never_read(ws, provider, recorded):
    targets = {"service": {"http": {"url": provider.url}}, "bot": {"model": "bot"}}
    models = {"bot": provider.model(params={"web_search_options": {}})}
    refusal = ws.refusal([{"input": "Weather?"} | recorded], targets=targets, models=models, **BAN)
    assert all(f"the target `{name}` does not give" in refusal for name in targets)


def test_a_wrong_path_to_a_services_calls_is_an_error(ws, provider):
    provider.answer = lambda request: Http(200, {"output": "Snow.", "data": {"toolCalls": [CALL]}})
    targets = {"service": {"http": {"url": provider.url, "fields": {"tool_calls": "tool_calls"}}}}
    assert ws.run([{"id": "a", "input": "Weather?"}], targets=targets, **BAN).status == "incomplete"
    assert "lists calls under `toolCalls`" in ws.scores("tool_selection", "reason")["a"]


def test_langchain_keeps_a_servers_calls_beside_the_message(ws):
    extras = {"tool_outputs": [{"type": "web_search_call", "id": "w", "status": "completed"}]}
    log = [ASKED, {"type": "ai", "content": "Snow.", "additional_kwargs": extras}]
    assert ws.run([{"messages": log}], **BAN).result("tool_selection").value == 0


def test_inspect_keeps_a_servers_calls_among_the_content(ws):
    search = {"type": "tool_use", "tool_type": "web_search", "name": "web_search", "arguments": '{"query": "Oslo"}'}
    said = {"role": "assistant", "content": [search], "tool_calls": [{"function": "look", "arguments": {}}]}
    sample = {"id": 1, "input": "Weather?", "messages": [ASKED, said]}
    ws.write("log.json", json.dumps({"eval": {"task": "weather"}, "samples": [sample]}))
    [case] = read_peer_log(ws.folder / "log.json").cases
    assert [call["name"] for call in case["tool_calls"]] == ["web_search", "look"]


SNOW = {"role": "assistant", "content": "Snow."}


@pytest.mark.parametrize("none", [[], "[]", "", None])
def test_an_empty_list_of_calls_does_not_hide_those_in_the_messages(ws, none):
    thanks, next_question = ({"role": "user", "content": text} for text in ("Thanks.", "And tomorrow?"))
    logs = {
        "called": [ASKED, CALLING, SNOW],
        "thanked": [ASKED, CALLING, SNOW, thanks],
        "unreadable": [ASKED, {"role": "assistant", "content": [{"type": "novel_call"}]}],
        "idle": [ASKED, SNOW],
    }
    answers = {name: {"output": "Snow.", "messages": log, "tool_calls": none} for name, log in logs.items()}
    expected = {"called": 0, "thanked": 0, "unreadable": None, "idle": 1}
    ws.run([{"id": name, "input": "Weather?"} | answer for name, answer in answers.items()], **BAN)
    assert ws.scores("tool_selection") == expected

    data = [{"id": name, "input": name} for name in logs]
    ws.last = evalstack.run({"name": "ban"} | BAN, data=data, target=lambda input: answers[input])
    assert ws.scores("tool_selection") == expected

    if none == []:  # the calls of an earlier turn are not this answer's
        earlier = {"after": logs["called"], "ending": [*logs["called"], next_question]}
        later = {"input": "And tomorrow?", "output": "Sun.", "tool_calls": []}
        ws.run([later | {"id": name, "messages": log} for name, log in earlier.items()], **BAN)
        assert ws.scores("tool_selection") == {"after": 1, "ending": 1}


def test_a_list_of_calls_hides_no_further_one(ws):
    look = {"role": "assistant", "tool_calls": [{"name": "look", "arguments": {"at": "sky"}}]}
    earlier = [{"role": "user", "content": "Hello."}, CALLING, SNOW]
    answers = {
        "further": {"messages": [ASKED, CALLING, look, SNOW]},
        "in the reply": {"output": {"choices": [{"message": CALLING}]}},
        "beside the reply": {"output": look, "tool_calls": None, "messages": [ASKED, CALLING, look]},
        "unreadable": {"messages": [ASKED, {"role": "assistant", "content": [{"type": "novel_call"}]}]},
        "the same": {"messages": [ASKED, look, SNOW]},
        "earlier": {"messages": [*earlier, ASKED, look, SNOW]},
    }
    answers = {name: {"output": "Snow.", "tool_calls": ["look"]} | answer for name, answer in answers.items()}
    expected = dict.fromkeys(answers, 0) | {"unreadable": None, "the same": 1, "earlier": 1}
    data = [{"id": name, "name": name, "input": "Weather?"} for name in answers]
    ws.run([row | answers[row["id"]] for row in data], **BAN)
    assert ws.scores("tool_selection") == expected
    ws.last = evalstack.run({"name": "ban"} | BAN, data=data, target=lambda input, name: answers[name])
    assert ws.scores("tool_selection") == expected


def test_a_call_counts_in_a_reply_that_stands_beside_the_output(ws):
    returned = {"output": "Snow.", "tool_calls": [], "choices": [{"message": CALLING}]}
    run = evalstack.run({"name": "ban"} | BAN, data=[{"input": "Weather?"}], target=lambda input: returned)
    assert run.results[0].value == 0


def test_without_an_input_the_calls_before_the_answered_message_are_history(ws):
    log = [ASKED, CALLING, SNOW, {"role": "user", "content": "Thanks, and tomorrow?"}]
    outputs = {"answered apart": "Rain.", "one task": SNOW["content"]}
    data = [{"id": name, "messages": log, "output": text, "tool_calls": ["look"]} for name, text in outputs.items()]
    ws.run(data, **BAN)
    assert ws.scores("tool_selection") == {"answered apart": 1, "one task": 0}


def test_a_call_that_stands_in_both_counts_once():
    logged = [ToolCall("get", {"id": 1}), ToolCall("get", {"id": 2})]
    second = {"name": "get", "arguments": {"id": 2}, "result": "Sent."}
    assert with_further_calls([second], logged) == [{"name": "get", "arguments": {"id": 1}}, second]
    assert with_further_calls([second, "get", "put"], logged) == [second, "get", "put"]
