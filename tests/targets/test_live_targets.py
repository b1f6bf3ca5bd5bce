import os
import signal

import pytest
from support.claims import judge_claims
from support.provider import KEY, Http, failure
from support.workspace import questions, wait_for


def service(provider, version=None, **http):
    request = {"url": f"{provider.url}/chat", "body": {"q": "{{ input }}"}, "fields": {"output": "data.answer"}} | http
    return {"targets": {"live": {"http": request, "version": version}}, "objective": ["exact_match"]}


def said(text):
    return Http(200, {"data": {"answer": text}})


def test_case_text_stays_text_in_body_and_address(ws, provider):
    provider.answer = lambda request: said(f"got {KEY}")
    text = 'a/../b?c=1&d "e"\n{{ 1 }} ${LOOPBACK_KEY} é'
    options = {
        "url": f"{provider.url}/u/{{{{ input }}}}?key={KEY}",
        "body": '{"q": "Ask: {{ input }}", "n": "{{ n }}", "token": "body-secret-123"}',
    }
    ws.run(
        [{"id": "a", "input": text, "n": [1], "reference": "x"}],
        **service(provider, headers={"X-Key": "${LOOPBACK_KEY}"}, **options),
    )
    [request] = provider.received
    assert request.body == {"q": f"Ask: {text}", "n": [1], "token": "body-secret-123"}
    assert request.path.startswith("/u/a%2F..%2Fb%3Fc")
    assert (request.headers["X-Key"], request.headers["Content-Type"]) == (KEY, "application/json")
    assert KEY not in ws.everything_stored()
    assert "body-secret-123" not in ws.everything_stored()


def test_a_service_is_called_afresh_unless_it_pins_a_version(ws, provider):
    provider.answer = lambda _: said("reply-00000")
    assert [ws.run(questions(1), **service(provider, version)).results[0].value for version in (None, "v1")] == [1, 1]
    provider.answer = lambda _: said("worse")
    assert [ws.run(questions(1), **service(provider, version)).results[0].value for version in (None, "v1", "v2")] == [
        0,
        1,
        0,
    ]


def test_a_failure_is_an_error_and_never_an_empty_answer(ws, provider):
    replies = [
        said(""),
        said(None),
        Http(200, {"oops": 1}),
        Http(200, b"<html>"),
        failure(404),
        Http(302, {}, {"Location": "/x"}),
    ]
    replies += [failure(500, Retry_After=0), said("reply-00007")]
    provider.answer = lambda request: replies[int(request.body["q"][-2])]
    run = ws.run(questions(8), **service(provider))
    assert list(dict(sorted(ws.scores("exact_match").items())).values()) == [0, *[None] * 6, 1]
    assert "nothing at `data.answer`. It has: oops." in ws.scores("exact_match", "reason")["c2"]
    assert (run.status, run.produced[0].errors, len(provider.received)) == ("incomplete", 6, 12)

    provider.answer = lambda _: failure(401)
    assert "cannot be used. It answered 401" in ws.run().stopped


def test_a_rag_service_with_its_own_limit_and_a_latency_gate(ws, provider):
    reply = Http(200, {"text": "It snows. It hails.", "docs": [{"body": "It snows."}]})
    provider.delay, provider.answer = 0.05, lambda request: reply if request.path == "/chat" else judge_claims(request)
    sections = service(provider, fields={"output": "text", "contexts": "docs[*].body"}, concurrency=2) | {
        "objective": [{"latency": 20}]
    }
    run = ws.run(
        questions(6),
        **sections,
        **provider.judging("faithfulness", layer="rag"),
        gates=[{"metric": "latency", "min": 0.9}],
    )
    assert (run.result("faithfulness").value, run.status) == (0.5, "failed")
    assert run.produced[0].median_latency_ms >= 50
    calls = [request.at for request in provider.received if request.path == "/chat"]
    assert calls[-1] - calls[0] >= 0.1


@pytest.mark.both_stores
def test_resume_keeps_a_killed_runs_outputs(ws, provider):
    released = False
    provider.answer = lambda request: (
        wait_for(lambda: released or len(request.body["q"]) == len("Question 1?")) and said("x")
    )
    ws.spec(questions(30), **service(provider, concurrency=2))
    running = ws.start("run", "spec.yaml")
    wait_for(lambda: len(provider.received) == 12 and ws.sql("SELECT count(*) FROM outputs") == [(10,)])
    os.killpg(running.pid, signal.SIGKILL)
    running.wait()
    wait_for(lambda: ws.cli("runs", "--json").json["runs"][0]["status"] == "crashed")  # a fork ends after its caller
    released = True
    assert ws.run(options={"resume": "latest"}).produced[0].reused == 10
    assert len(provider.take()) == 32
    assert ws.run(options={"resume": "latest"}).produced[0].reused == 30


def test_python_functions(ws):
    ws.write(
        "tasks/bots.py",
        """
        import asyncio, os, time

        def plain(input):
            if "1" in input:
                raise RuntimeError("down")
            return "reply-00000"

        def hanging(input):
            while os.path.exists("hold"):
                time.sleep(0.03)

        async def rich(input, trial=0):
            await asyncio.sleep(0)
            return {"output": "x", "state": {"n": trial, "more": 1}}
        """,
    )
    ws.run(questions(2), targets={"plain": {"python": "bots.plain"}}, objective=["exact_match"])
    assert ws.scores("exact_match", "reason") == {
        "c0": None,
        "c1": "The target `plain` failed. RuntimeError: down (tasks/bots.py:5)",
    }
    hold = ws.write("hold", "")
    ws.run(questions(1), targets={"slow": {"python": "bots.hanging", "timeout": 0.1}}, objective=["exact_match"])
    hold.unlink()
    assert ws.scores("exact_match", "reason") == {
        "c0": "The target `slow` failed. The function did not return within 0.1 s."
    }
    sections = {
        "targets": {"rich": {"python": "rich", "returns": "state"}},
        "agent": [{"task_completion": {"state": "state"}}],
    }
    assert ws.run([{"input": "q", "expected_state": {"n": 1}}], **sections, repeats=2).results[0].details["pass@2"] == 1


def python_target(ws, body):
    ws.write("tasks/bot.py", f"def agent(messages):\n    {body}\n")
    return {"targets": {"bot": {"python": "bot.agent"}}}


def test_a_target_is_not_credited_with_recorded_calls(ws):
    called = {"role": "assistant", "tool_calls": [{"name": "refund"}]}
    data = [{"messages": [called], "expected_tool_calls": ["refund"]}]
    assert ws.run(data, **python_target(ws, "return 'no'"), agent=["trajectory"]).results[0].value == 0


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("messages.append({}); return str(len(messages))", 1),
        ("return {'messages': [*messages, {'role': 'assistant', 'content': '2'}]}", 1),
        ("return {'answer': '2', 'contexts': []}", None),
    ],
)
def test_what_a_function_returns_is_read_or_refused(ws, body, value):
    data = [{"messages": [{"role": "user", "content": "Hi"}], "reference": "2"}]
    [result] = ws.run(data, **python_target(ws, body), repeats=3, objective=["exact_match"]).results
    assert (result.value, result.errors) == (value, 0 if value else 3)


def test_a_secret_anywhere_in_an_address_is_not_stored(ws, provider):
    provider.answer = lambda _: said("a")
    ws.run(questions(1), **service(provider, url=provider.url + "/bot${LOOPBACK_KEY}/chat?code=${LOOPBACK_KEY}"))
    assert provider.received[0].path.count(KEY) == 2
    assert KEY not in ws.everything_stored()


def test_a_pinned_version_hides_no_change_of_the_request(ws, provider):
    provider.answer = lambda _: said("a")
    for key in ("price", "date"):
        ws.run(questions(1), **service(provider, "1", body={"sort_key": key}))
    assert len(provider.received) == 2
    twins = {name: service(provider, "1", headers={"X-Session-Id": name})["targets"]["live"] for name in "ab"}
    assert "only in keys or session ids" in ws.refusal(questions(1), targets=twins, objective=["exact_match"])


def test_a_service_whose_request_has_messages_is_audited_and_compared(ws, provider):
    provider.answer = lambda request: said("reply-00000")
    for start in ("Say: ", "Tell: "):
        body = {"messages": [{"role": "user", "content": start + "{{ input }}"}]}
        ws.run(questions(1), **service(provider, body=body))
    assert "Tell: {{ input }}" in ws.cli("audit", ws.scores("exact_match", "score_id")["c0"]).out
    [change] = ws.cli("compare", "previous", "latest", "--json").json["changes"]
    assert change["part"] == "http.body.messages"
