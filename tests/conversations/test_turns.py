"""Scripted and simulated conversations with each kind of target, and their scores."""

import pytest
from support.dialogues import CANCEL, ORDER, SHOP, calling, produced, says, with_bot
from support.provider import Http, grade

SCRIPTED = {"conversation": {"turns": "turns"}}
SIMULATED = {"conversation": {"user": {"model": "customer", "goal": "{{ goal }}", "persona": "{{ mood }}"}}}
GOAL = {"id": "a", "goal": "HIDDEN: get a refund", "mood": "CURT"}
TURNS = {"id": "a", "turns": ["One?", "Two?"]}
ANY = {"objective": [{"length": {"min": 1}}]}
EACH_TURN = {"judge": [{"use": "correctness", "over": "turns"}]}


def by_model(**replies):
    """Each model gives its replies in order."""
    left = {model: iter(each) for model, each in replies.items()}
    return lambda request: next(left[request.body["model"]])


def contents(request):
    return [message["content"] for message in request.body["messages"]]


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ([{"role": "system", "content": "Be brief."}], ["Be brief.", "One?", "1", "Two?"]),
        ("--- system ---\nBe brief.\n--- user ---\nQ: {{ input }}", ["Be brief.", "Q: One?", "1", "Q: Two?"]),
        ("{{ messages | transcript }}", ["[user] One?\n[assistant] 1\n[user] Two?"]),
    ],
)
def test_a_model_gets_its_prompt_and_its_own_answers_without_their_thoughts(ws, provider, prompt, sent):
    provider.answer = by_model(bot=["<think>Hm.</think>1", "2"])
    recorded = {"messages": [{"role": "user", "content": "Old?"}], "input": "Old?"}
    ws.run([TURNS | recorded], **with_bot(provider, prompt=prompt), **SCRIPTED, **ANY)
    assert contents(provider.take()[1]) == sent
    fields = produced(ws, "length")
    assert [fields[name] for name in ("input", "output", "tokens", "ended")] == ["Two?", "2", 110, "answered"]


def test_a_service_gets_a_session_that_is_new_for_each_trial_and_run(ws, provider):
    provider.answer = lambda request: Http(200, {"output": f"re {request.body['input']}"})
    ws.run([TURNS], targets={"bot": {"http": {"url": provider.url}}}, repeats=2, **SCRIPTED, **ANY)
    ws.run()
    sent = provider.take()
    assert (len(sent), len({request.body["session"] for request in sent})) == (8, 4)
    assert contents(sent[-1]) == ["One?", "re One?", "Two?"]


def test_only_turns_that_rest_on_the_history_alone_are_taken_up_again(ws, provider):
    def sent_after_a_failure(body):
        http = {"url": provider.url, "body": body}
        provider.answer = lambda request: Http(404) if "Two?" in str(request.body) else Http(200, {"output": "1"})
        ws.run([TURNS], targets={"bot": {"http": http, "version": "1"}}, **SCRIPTED, **ANY)
        assert "In turn 2" in ws.scores("length", "reason")["a"]
        provider.take()
        provider.answer = lambda _: Http(200, {"output": "2"})
        assert ws.run().usage.calls == 0
        return len(provider.take())

    assert sent_after_a_failure({"messages": "{{ messages }}"}) == 1
    assert sent_after_a_failure({"text": "{{ input }}", "session": "{{ session }}"}) == 2


def test_the_example_agent_runs_and_try_prints_its_dialogue(ws):
    ws.cli("init", "--agent")
    results = ws.cli("run", "specs/agent.yaml", "--json").json["results"]
    assert [(each["value"], each["scored"]) for each in results] == [(1, 2), (1, 2)]
    shown = ws.cli("try", "specs/agent.yaml").out
    assert "[user] It is A17." in shown
    assert "[result of cancel_order] Order A17 is cancelled." in shown


@pytest.mark.parametrize(
    ("last", "ended", "turns"),
    [
        (says("Yes.", True), "goal_met", 2),
        (says("Forget it.", True, gave_up=True), "gave_up", 2),
        (says("", True), "goal_met", 1),
        (says("done: true ###STOP###"), "max_turns", 2),
    ],
)
def test_why_a_conversation_ended_is_a_field_and_the_simulators_tokens_are_apart(ws, provider, last, ended, turns):
    provider.answer = by_model(customer=[says("It broke."), last], bot=["Refund?", "Refunded."])
    bot = with_bot(provider, prompt=[{"role": "system", "content": "POLICY"}])
    run = ws.run([GOAL], **bot, conversation=SIMULATED["conversation"] | {"max_turns": 2}, **ANY)
    [summary] = run.produced
    assert (summary.ended, summary.mean_tokens, summary.simulator.mean_tokens) == ({ended: 1}, 55 * turns, 110)
    for request in provider.take():
        is_users = request.body["model"] == "customer"
        assert [word in request.prompt for word in ("HIDDEN", "CURT", "POLICY")] == [is_users, is_users, not is_users]


@pytest.mark.parametrize(
    "reply", ["Hello.", '{"done": false}', says("", True), says("Hi", "maybe"), says("Hi") + says("Bye", True)]
)
def test_a_simulators_unreadable_reply_is_an_error_and_not_the_targets(ws, provider, reply):
    provider.answer = lambda _: reply
    run = ws.run([GOAL], **with_bot(provider), **SIMULATED, **ANY)
    assert (run.status, [request.body["model"] for request in provider.take()]) == ("incomplete", ["customer"] * 2)
    assert ws.scores("length", "reason")["a"].startswith("The simulated user failed.")


def test_compare_names_a_changed_simulator_and_the_ready_judges_see_the_goal(ws, provider):
    replies = {"customer": says("Refund it.", True), "bot": "Refunded.", "grader": grade("pass")}
    provider.answer = lambda request: replies[request.body["model"]]
    judges = [{"use": name} for name in ("goal_reached", "simulator_fidelity", "role_adherence", "remembers")]
    run = ws.run([GOAL], **with_bot(provider), **SIMULATED, judge=judges)
    assert [result.value for result in run.results] == [1] * 4
    judged = [request.prompt for request in provider.take() if request.body["model"] == "grader"]
    assert sum("<goal>\nHIDDEN: get a refund\n</goal>" in prompt for prompt in judged) == 2
    user = SIMULATED["conversation"]["user"] | {"persona": "Kind."}
    provider.served = "newer"
    later = ws.run([GOAL], {"baseline": run.run}, **with_bot(provider), conversation={"user": user}, judge=judges)
    assert later.produced[0].ended == {"left_early": 1}
    assert any(note.startswith("The simulated user is not the baseline's") for note in later.notes)
    changes = ws.cli("compare", "previous", "latest", "--json").json["changes"]
    named = [(change["of"], change["part"]) for change in changes]
    assert named == [("simulator of bot", "persona"), ("simulator of bot", "served model")]


def test_each_turn_is_judged_with_its_past_and_its_own_reference(ws, provider):
    log = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 3, "αβγδεζ", strict=True)]
    provider.answer = lambda request: grade("fail" if "<answer>\nδ" in request.prompt else "pass", "Why.")
    case = {"id": "a", "messages": log, "turn_references": ["R1", ["R2", "R2b"], None]}
    short = {"id": "b", "messages": log, "turn_references": ["R1"]}
    ws.run([case, short], models=with_bot(provider)["models"], judge_model="grader", **EACH_TURN)
    assert ws.scores("correctness") == {"a": pytest.approx(2 / 3), "b": None}
    reasons = ws.scores("correctness", "reason")
    assert (reasons["a"], reasons["b"][:42]) == (
        "Turn 2 is the worst of 3. Why.",
        "`turn_references` has 1 item for 3 turns. ",
    )
    [second] = [request.prompt for request in provider.take() if "<answer>\nδ" in request.prompt]
    assert [part in second for part in ("β", "R2b", "R1", "ε")] == [True, True, False, False]


def test_turns_that_a_looping_agent_never_reached_count_as_failed(ws, provider):
    ws.write("tasks/shop.py", SHOP)
    call = calling(("cancel_order", {"id": "A17"}))
    provider.answer = by_model(bot=["Which?", call, call], grader=[grade("pass")] * 2)
    case = ORDER | {"id": "a", "turns": ["Cancel.", "A17.", "Done?", "Sure?"]}
    bot = with_bot(provider, tools=[CANCEL], max_steps=2)
    run = ws.run([case], **bot, **SCRIPTED, **EACH_TURN, agent=[{"task_completion": {"state": "state"}}])
    assert (ws.scores("correctness"), ws.scores("task_completion")) == ({"a": 0.5}, {"a": 1})
    assert run.produced[0].ended == {"max_steps": 1}


def test_check_forecasts_a_range(ws, provider):
    bot = with_bot(provider, tools=[{"name": "get", "returns": 1}], max_steps=3)
    ws.spec([GOAL], **bot, **SIMULATED, **EACH_TURN, budget={"calls": 20})
    steps = ws.cli("check", "spec.yaml", "--json").json["steps"]
    assert [(step["calls"], step["most_calls"]) for step in steps] == [(2, 40), (1, 10)]
    assert "A run would take 3 to 50 calls" in ws.cli("check", "spec.yaml").out


@pytest.mark.parametrize(
    ("target", "sections", "message"),
    [
        ({"prompt": "Help with {{ goal }}"}, SIMULATED | ANY, "reads `goal`, which only the simulated user may know"),
        ({}, {"conversation": {"max_turns": 2}} | ANY, "needs one of `turns`"),
        ({}, {"conversation": {"turns": "trns"}} | ANY, "reads `trns`, which the data lacks"),
        ({}, {"conversation": {"turns": "turns", "max_turns": 101}} | ANY, "less than or equal to 100"),
        ({}, SCRIPTED | {"agent": [{"tool_selection": {"forbidden": "x"}}]}, "which the target `bot` does not give"),
        ({}, EACH_TURN, "answers only once"),
        ({}, SCRIPTED | ANY | {"targets": {}}, "needs a target to talk to"),
    ],
)
def test_a_conversation_that_would_mislead_is_refused(ws, provider, target, sections, message):
    assert message in ws.refusal([GOAL | TURNS | {"input": "Hi"}], **with_bot(provider, **target) | sections)


def test_turns_are_read_as_files_hold_them(ws):
    ws.write("tasks/echo.py", "def echo(messages):\n    return '+'.join(m['content'] for m in messages[::2])\n")
    log = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "old"}, {"role": "user", "content": "b"}]
    forms = {"json": '["a", "b"]', "python": "['a', 'b', '']", "log": log, "cut": '["a", "b', "none": None}
    cases = [{"id": name, "turns": turns, "reference": "a+b"} for name, turns in forms.items()]
    ws.run(cases, targets={"bot": {"python": "echo"}}, **SCRIPTED, objective=["exact_match"])
    assert ws.scores("exact_match") == {"json": 1, "python": 1, "log": 1, "cut": None, "none": None}


def test_a_drop_is_not_judged_across_two_simulated_users(ws, provider):
    provider.answer = lambda request: says("Refund it.", True) if request.body["model"] == "customer" else "Refunded."
    sections = with_bot(provider) | ANY | {"gates": [{"metric": "length", "max_drop": 0.1}]}
    first = ws.run([GOAL], {"baseline": "none"}, **sections, **SIMULATED).run
    ws.cli("export", first, "--baseline", "-o", "baseline.csv")
    assert ws.run(options={"baseline": "baseline.csv"}).status == "passed"
    kinder = {"user": SIMULATED["conversation"]["user"] | {"persona": "Kind."}}
    for baseline in (first, "baseline.csv"):
        (gate,) = ws.run([GOAL], {"baseline": baseline}, **sections, conversation=kinder).gates
        assert not gate.passed and "simulated user is not the baseline's" in gate.reason


def test_a_function_that_says_nothing_is_not_credited_with_its_earlier_answer(ws):
    once = "[{'role': 'assistant', 'content': '144'}] * (len(messages) == 1)"
    ws.write("tasks/mute.py", f"def answer(messages):\n    return {{'messages': messages + {once}}}\n")
    case = {"id": "a", "turns": ["12 times 12?", "Sure?"], "reference": "144"}
    ws.run(
        [case], targets={"bot": {"python": "mute.answer"}}, conversation={"turns": "turns"}, objective=["exact_match"]
    )
    assert "In turn 2: The function returned the messages that it was given" in ws.scores("exact_match", "reason")["a"]
