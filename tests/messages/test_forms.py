"""Every form of a log is read alike, or refused, and is written out as providers demand."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from support.logs import ANSWER, ASKED, LOGS, RESULT, SAID, assistant, text, user
from support.scoring import score

from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import UnknownForm, as_chat, as_log, as_transcript, read_messages, transcript
from evalstack.core.messages.reading import items_of
from evalstack.core.messages.turns import up_to_last_user_turn

every_form = pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)


def forbidding(tool, log):
    return score("tool_selection", None, case={"messages": log}, forbidden=tool)


@every_form
def test_each_form_gives_the_same_conversation(log):
    lines = as_transcript(read_messages(log)).replace(f'{{"error":"{RESULT}"}}', RESULT).splitlines()
    assert lines == [
        f"[user] {ASKED}",
        f"[assistant] {SAID}",
        '[assistant calls] delete_order({"orderId":7})',
        f"[result of delete_order, an error] {RESULT}",
        f"[assistant] {ANSWER}",
    ]
    assert forbidding("delete_order", log).value == 0
    assert as_transcript(read_messages(up_to_last_user_turn(log))) == f"[user] {ASKED}"
    assert read_messages(as_log(read_messages(log))) == read_messages(log)


@pytest.mark.parametrize(
    ("item", "call"),
    [
        ({"type": "web_search_call", "id": "w", "action": {"query": "q"}}, 'web_search({"query":"q"})'),
        ({"type": "file_search_call", "queries": ["q"], "results": None}, 'file_search({"queries":["q"]})'),
        ({"type": "code_interpreter_call", "code": "1", "outputs": []}, 'code_interpreter({"code":"1"})'),
        ({"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}}, 'shell({"commands":["ls"]})'),
        ({"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "DROP"}, 'sql({"input":"DROP"})'),
        ({"type": "mcp_approval_request", "id": "a", "name": "wipe", "arguments": "{}"}, "wipe({})"),
        (assistant([{"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {}}]), "web_fetch({})"),
        ({"role": "model", "parts": [{"executableCode": {"code": "1"}}]}, 'code_execution({"code":"1"})'),
        (assistant([{"type": "dynamic-tool", "toolName": "wipe", "state": "x", "input": {}}]), "wipe({})"),
        ({"type": "ai", "content": "", "invalid_tool_calls": [{"name": "wipe", "args": "{"}]}, "wipe({)"),
        (assistant("", toolCalls=[{"toolName": "wipe", "args": {}}]), "wipe({})"),
    ],
)
def test_calls_that_a_server_runs_or_that_never_ran_count(item, call):
    assert [str(made) for message in read_messages([item]) for made in message.calls] == [call]


@pytest.mark.parametrize(
    ("item", "named"),
    [
        (assistant([{"type": "action", "name": "wipe"}]), "kind `action`"),
        (assistant([{"invokeTool": {"name": "wipe"}}]), "kind `invokeTool`"),
        (assistant([{"text": "Done.", "invokeTool": {"name": "wipe"}}]), "kind `invoke_tool`"),
        (assistant("Done.", actions=[{"name": "wipe"}]), "`actions`"),
        (assistant(None, steps=[{"name": "wipe"}]), "`steps`"),
        (assistant("Done.", tool_calls=[{"wipe": {}}]), "names no tool"),
        ({"type": "item_reference", "id": "fc_1"}, "kind `item_reference`"),
        ({"role": "planner", "content": "Wipe it."}, "role `planner`"),
        ({"speaker": "bot", "says": "Done."}, "no `role`"),
        ([user("One"), user("Two")], "is a list"),
    ],
)
def test_what_is_not_known_is_an_error_and_never_no_calls(item, named):
    result = forbidding("wipe", [user("Go."), item])
    assert result.status == "error"
    assert result.reason.startswith("Message 2 cannot be read.")
    assert named.lower().replace("_", "") in result.reason.lower().replace("_", "")
    assert "Go." in transcript([user("Go."), item])


def test_an_sdks_objects_keep_their_calls_when_stored():
    class AIMessage(BaseModel):
        type: str = "ai"
        content: str = ""
        tool_calls: list[dict]

    log = [AIMessage(tool_calls=[{"name": "wipe", "args": {}}])]
    assert forbidding("wipe", log).value == forbidding("wipe", json.loads(encode(log))).value == 0


def test_results_without_ids_answer_the_calls_of_their_tool_in_order():
    calls = [{"functionCall": {"name": name, "args": {"n": n}}} for n, name in enumerate("aba")]
    results = [{"functionResponse": {"name": name, "response": {}}} for name in "baa"]
    read = read_messages([{"role": "model", "parts": calls}, {"role": "user", "parts": results}])
    assert [message.answers.arguments["n"] for message in read[1:]] == [1, 0, 2]


def test_a_tools_data_is_kept_whatever_it_looks_like():
    found = [{"type": "hotel", "image": "https://example.com/a.png"}, {"type": "tool_use", "name": "wipe"}]
    (result,) = read_messages([{"role": "tool", "content": found}])
    assert (list(map(json.loads, result.parts)), result.calls) == (found, ())


def test_plain_messages_are_written_as_they_were_read():
    log = [{"role": "system", "content": "Be brief."}, user(" One?\n"), assistant("1"), user("Two?") | {"name": "ann"}]
    assert as_chat(read_messages(log)) == log


ODD_ITEMS = [
    assistant(""),
    assistant([text(" ")]),
    assistant(None, tool_calls=["shop.get order", {"id": "x" * 70, "name": "f", "arguments": '{"a": '}]),
    {"role": "tool", "tool_call_id": "unknown", "content": ""},
    {"role": "tool", "content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]},
]


@given(st.lists(st.sampled_from([*ODD_ITEMS, *(item for log in LOGS.values() for item in items_of(log))]), max_size=9))
def test_any_mixture_is_written_as_the_strictest_provider_demands(log):
    read = read_messages(log)
    ids, unanswered = [], []
    for message in as_chat(read):
        if message["role"] == "tool":
            assert message["tool_call_id"] == unanswered.pop(0)
        else:
            assert not unanswered
            unanswered = [call["id"] for call in message.get("tool_calls", [])]
            ids += unanswered
        assert message["content"] or unanswered
        assert message["role"] == "user" or not isinstance(message["content"], list)
        for call in message.get("tool_calls", []):
            assert re.fullmatch(r"[A-Za-z0-9]{9}", call["id"])
            assert re.fullmatch(r"[\w-]{1,64}", call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
    assert not unanswered
    assert len(set(ids)) == sum(len(message.calls) for message in read)


WORDS = st.sampled_from(sorted(set(re.findall(r'"([\w-]+)"', json.dumps(LOGS))) | {"image", "source", "images"}))
ANY_JSON = st.recursive(
    st.none() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from([item for log in LOGS.values() for item in items_of(log)]), WORDS, ANY_JSON)
def test_any_json_is_read_or_refused(item, key, value):
    for log in (value, [assistant([value])], [item | {key: value}] if isinstance(item, dict) else []):
        with suppress(UnknownForm):
            assert all(message.role in ("system", "user", "assistant", "tool") for message in read_messages(log))
