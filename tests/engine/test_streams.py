"""Services that stream their answers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.provider import Http
from support.scoring import score

from evalstack.core.errors import CaseError
from evalstack.models.calls.http_services import Chunk, Reply
from evalstack.tasks.targets.streams import joined

SSE, NDJSON = "text/event-stream", "application/x-ndjson"


def events(*payloads, end="\n"):
    texts = (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in payloads)
    return "".join(f"data: {text}{end}{end}" for text in texts).encode()


def lines(*payloads):
    return "".join(f"{json.dumps(each)}\n" for each in payloads).encode()


def read(body, kind=SSE, **paths):
    parts = body if isinstance(body, list) else [body]
    return joined(Reply(kind, None, [Chunk(part, 10.0 * n) for n, part in enumerate(parts, 1)], 999.0), paths)


def delta(finish=None, **content):
    return {"choices": [{"index": 0, "delta": content, "finish_reason": finish}]}


def block(index, **content):
    return {"type": "content_block_delta", "index": index, "delta": content}


def candidate(finish=None, **part):
    return {"candidates": [{"content": {"parts": [part]}, "finishReason": finish}]}


KNOWN = {
    "chat": [
        {"choices": []},
        delta(reasoning_content="Bern?"),
        delta(content="Zu"),
        delta(content="rich"),
        delta("stop"),
    ],
    "responses": [
        {"type": "response.created", "response": {"error": None}},
        {"type": "response.reasoning_summary_text.delta", "delta": "Bern?"},
        {"type": "response.output_text.delta", "delta": "Zurich"},
        {"type": "response.output_text.done", "text": "Zurich"},
        {"type": "response.completed", "response": {"status": "completed"}},
    ],
    "anthropic": [block(0, thinking="Bern?"), {"type": "ping"}, block(1, text="Zurich"), {"type": "message_stop"}],
    "gemini": [candidate(text="Bern?", thought=True), candidate(text="Zu"), candidate("STOP", text="rich")],
    "ollama": [{"message": {"content": "Zu"}, "done": False}, {"message": {"content": "rich"}, "done": True}],
    "vercel": [{"type": "text-start"}, {"type": "text-delta", "delta": "Zurich"}, {"type": "finish"}],
}


@pytest.mark.parametrize("api", KNOWN)
def test_a_known_stream_is_joined_and_must_reach_its_end(api):
    encode, kind = (lines, NDJSON) if api == "ollama" else (events, SSE)
    assert read(encode(*KNOWN[api]), kind)["output"] == "Zurich"
    with pytest.raises(CaseError, match="broke off"):
        read(encode(*KNOWN[api][:-1]), kind)


@given(
    st.lists(st.text(st.characters(codec="utf-8")), min_size=1),
    st.integers(1, 9),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_the_answer_does_not_depend_on_how_the_bytes_arrive(pieces, size, end):
    body = b"\xef\xbb\xbf" + events(*({"token": piece} for piece in pieces), end=end)
    parts = [body[at : at + size] for at in range(0, len(body), size)]
    assert read(parts, output="token")["output"] == "".join(pieces)


def test_other_fields_are_collected_and_the_first_token_is_the_first_text():
    sources = b'event: sources\ndata: {"docs": ["Bern"], "route": "a"}\n\n: ping\n\n'
    parts = [sources, events({"token": ""}), events({"token": "Zu"}), events({"token": "rich", "docs": ["Chur"]})]
    assert read(parts, output="token", contexts="docs", route="route") == {
        "first_token_ms": 30,
        "output": "Zurich",
        "contexts": ["Bern", "Chur"],
        "route": "a",
    }
    assert (
        read([lines({"n": 1}), lines({"t": "a"})[:4], lines({"t": "a"})[4:]], NDJSON, output="t")["first_token_ms"]
        == 30
    )
    assert read(sources + events("It is", " 1.10", "[DONE]"))["output"] == "It is 1.10"


def test_the_parts_of_a_tool_call_are_put_together():
    start = {"index": 0, "id": "c", "function": {"name": "drop", "arguments": '{"id"'}}
    chat = [
        delta(tool_calls=[start]),
        delta("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ": 7}"}}]),
    ]
    use = {"type": "tool_use", "id": "c", "name": "drop", "input": {}}
    anthropic = [{"type": "content_block_start", "index": 1, "content_block": use}, block(1, partial_json='{"id": 7}')]
    for payloads in (chat, [*anthropic, {"type": "message_stop"}]):
        fields = read(events(*payloads), tool_calls="tool_calls")
        assert (fields["output"], fields["tool_calls"]) == ("", [{"id": "c", "name": "drop", "arguments": {"id": 7}}])
    assert read(events(delta("length", content="Zu")))["truncated"]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (b'data: {"token": "ri', "broke off"),
        (b"data: ri", "broke off"),
        (b"event: error\ndata: overloaded\n\n", "reports an error: .overloaded"),
        (events({"error": {"message": "overloaded"}}, "[DONE]"), "reports an error: .overloaded"),
        (events({"token": "rich", "done": False}), "broke off"),
        (events({"token": {"text": "rich"}}), "are not text"),
    ],
)
def test_a_stream_that_is_not_certainly_whole_is_an_error(rest, message):
    with pytest.raises(CaseError, match=message):
        read(events({"token": "Zu"}) + rest, output="token")


def test_frames_are_never_scored_and_plain_text_stays_as_it_is(ws, provider):
    replies = [
        (SSE, events(delta(content="1."), delta(content="10"), "[DONE]")),
        ("text/plain", b"1.10"),
        ("application/json", b'"1.10"'),
        (SSE, events({"documents": ["1.10"]})),
        ("text/plain", events({"token": "1.10"})),
        ("application/json", lines({"token": "1.10"}, {"token": "."})),
    ]
    provider.answer = lambda request: Http(
        200, (reply := replies[int(request.body["input"])])[1], {"Content-Type": reply[0]}
    )
    ws.run(
        [{"id": f"c{n}", "input": str(n)} for n in range(6)],
        targets={"bot": {"http": {"url": provider.url}}},
        objective=[{"contains": "1.10"}, {"latency": {"max_first_token_ms": 10**6}}],
    )
    expected = {f"c{n}": 1 if n < 3 else None for n in range(6)}
    assert (ws.scores("contains"), ws.scores("latency")) == (expected, expected)
    assert "Its events have: documents." in ws.scores("contains", "reason")["c3"]


def test_latency_limits_the_first_token():
    slow = score("latency", "x", case={"latency_ms": 900, "first_token_ms": 700}, max_ms=1000, max_first_token_ms=500)
    assert (slow.value, slow.reason) == (0, "To the first token, 700 ms is over 500.")


@pytest.mark.parametrize(
    ("payloads", "message"),
    [
        ([{"message": "A rude word", "done": False}, {"message": "", "done": True}], "No event"),
        ([KNOWN["responses"][0], {"type": "response.completed", "response": {"output_text": "Rude"}}], "No event"),
        ([delta(content=""), delta("content_filter")], "content filter"),
    ],
)
def test_an_answer_that_was_not_found_or_was_withheld_is_not_blank(payloads, message):
    with pytest.raises(CaseError, match=message):
        read(events(*payloads))


def test_a_whole_reply_in_one_event_and_an_empty_answer_are_read():
    assert (
        read(events({"choices": [{"message": {"content": "Zurich"}, "finish_reason": "stop"}]}))["output"] == "Zurich"
    )
    assert read(events(delta(content=""), delta("stop")))["output"] == ""


def test_calls_count_in_a_stream_as_in_a_log():
    items = [
        {"type": "mcp_approval_request", "name": "drop", "arguments": "{}"},
        {"type": "file_search_call", "queries": ["wages"]},
    ]
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    assert read(events(*done, *KNOWN["responses"]))["tool_calls"] == [
        {"name": "drop", "arguments": {}},
        {"name": "file_search", "arguments": {"queries": ["wages"]}},
    ]
    [call] = read(events(candidate(executableCode={"code": "1"}), *KNOWN["gemini"]))["tool_calls"]
    assert call["name"] == "code_execution"


def test_thoughts_and_sources_under_the_answers_key_are_no_part_of_it():
    said = {"thinking": "Bern?", "sources": ["Bern is"], "tool_result": "Bern", "token": "Zu", "final_answer": "rich"}
    typed = events(*({"type": kind, "content": content} for kind, content in said.items()))
    named = b"".join(f"event: {kind}\n".encode() + events({"content": content}) for kind, content in said.items())
    assert read(typed, output="content")["output"] == read(named, output="content")["output"] == "Zurich"
    assert read(events(*KNOWN["responses"]), output="delta")["output"] == "Zurich"
    with pytest.raises(CaseError, match="reports an error"):
        read(typed + events({"type": "RUN_ERROR", "message": "Lost."}), output="content")


@pytest.mark.parametrize(("status", "said"), [(200, "charset, `utf8mb4`, is unknown"), (404, "It answered 404")])
def test_an_unknown_charset_is_named(ws, provider, status, said):
    provider.answer = lambda request: Http(status, {"output": "a"}, {"Content-Type": "text/plain; charset=utf8mb4"})
    ws.run([{"id": "c", "input": "q"}], targets={"bot": {"http": {"url": provider.url}}}, objective=[{"regex": "a"}])
    assert said in ws.scores("regex", "reason")["c"]


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_a_stream_of_too_many_lines_is_refused_unread(monkeypatch, end):
    monkeypatch.setattr("evalstack.core.limits.STREAM_LINES", 4)
    assert read(events("a", "b", end=end))["output"] == "ab"
    with pytest.raises(CaseError, match="over the limit of 4 lines"):
        read(events("[ERROR]", "b", "c", end=end))


def whole_call(name, call_id=None, **arguments):
    return delta(
        tool_calls=[{"index": 0, "id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}]
    )


def test_calls_under_one_index_keep_their_order():
    names = ["cancel_order", "get_order", "notify"]
    chat = [whole_call(name, f"id_{name}") for name in names]
    starts = [
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": name, "name": name}}
        for name in names
    ]
    for payloads in ([*chat, *KNOWN["chat"]], [*starts, *KNOWN["anthropic"]]):
        assert [call["name"] for call in read(events(*payloads))["tool_calls"]] == names
    called = read(events(*chat[:2], *KNOWN["chat"]))["tool_calls"]
    assert score("trajectory", "", case={"tool_calls": called, "expected_tool_calls": names[1::-1]}).value == 0


@pytest.mark.parametrize("call_id", [None, "", "call_0"])
def test_a_call_is_not_lost_in_another_where_no_id_tells_them_apart(call_id):
    made = [whole_call("get", call_id, id=1), whole_call("get", call_id, id=2), whole_call("drop", call_id, id=2)]
    calls = read(events(*made, delta("stop")))["tool_calls"]
    assert [(call["name"], call["arguments"]["id"]) for call in calls] == [("get", 1), ("get", 2), ("drop", 2)]


def test_fragments_that_each_repeat_the_name_are_one_call():
    parts = [{"index": 0, "function": {"name": "get", "arguments": text}} for text in ('{"a": ', '{"b": 1}', "}")]
    calls = read(events(*(delta(tool_calls=[part]) for part in parts), delta("stop")))["tool_calls"]
    assert calls == [{"name": "get", "arguments": {"a": {"b": 1}}}]


@pytest.mark.parametrize(
    ("path", "aside", "answer"),
    [
        ("content", {"role": "tool", "content": "Bern"}, {"role": "assistant", "content": "Zurich"}),
        ("content", {"role": "user", "content": "Bern?"}, {"content": "Zurich"}),
        ("delta.content", {"delta": {"role": "tool", "content": "Bern"}}, {"delta": {"content": "Zurich"}}),
        ("[0].content", [{"type": "tool", "content": "Bern"}, {}], [{"type": "AIMessageChunk", "content": "Zurich"}]),
        ("m[*].text", {"m": [{"type": "human", "text": "Bern?"}]}, {"m": [{"type": "ai", "text": "Zurich"}]}),
        (
            "candidates[0].content.parts[0].text",
            candidate(text="Bern?", thought=True),
            candidate("STOP", text="Zurich"),
        ),
        ("$", delta(role="tool", content="Bern"), delta("stop", content="Zurich")),
    ],
)
def test_what_a_tool_or_the_user_said_is_no_part_of_the_answer(path, aside, answer):
    assert read(events(aside, answer), output=path)["output"] == "Zurich"


def test_the_type_within_an_answer_of_data_is_its_own():
    assert read(events({"result": {"type": "document"}}), output="result")["output"] == {"type": "document"}
