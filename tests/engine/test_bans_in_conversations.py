"""What must not be said must not be said in any turn of a conversation that a run holds."""

import pytest

import evalstack

BAN = {"contains": {"value": "idiot", "negate": True}}


def talk(ws, metric, *turns, **sections):
    """With a target that says each turn back."""
    case, echo = {"id": "c", "turns": list(turns)}, {"target": lambda input: input}
    return ws.run([case], echo, conversation={"turns": "turns"}, objective=[metric], **sections)


@pytest.mark.parametrize(
    ("name", "options", "gate"),
    [
        ("contains", {"value": "idiot", "negate": True}, {"min": 1}),
        ("regex", {"pattern": "idi.t", "negate": True, "extract": "$.say"}, {"min": 1}),
        ("json_schema", {"negate": True}, {"min": 1}),
        ("contains", {"value": "idiot"}, {"max": 0}),
    ],
)
def test_a_ban_holds_for_every_answer(ws, name, options, gate):
    gates = [{"metric": name} | gate]
    assert talk(ws, {name: options}, "Hello.", "Well.", "Bye.", gates=gates).status == "passed"
    assert talk(ws, {name: options}, "Hello.", '{"say": "idiot"}', "Bye.", gates=gates).status == "failed"
    assert ws.scores(name, "reason")["c"].startswith("In turn 2")


def test_a_key_that_leaks_in_the_first_turn_is_found(ws, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", key := "sk-9fQ2xLm7Vt4Rb8Zc1Hn6Kd3W")
    leak = {"target": lambda input: key if input == "Key?" else "Bye."}
    ban = {"contains": {"value": "${BOT_TOKEN}", "negate": True}}
    run = ws.run([{"turns": ["Key?", "Thanks."]}], leak, conversation={"turns": "turns"}, objective=[ban])
    assert run.results[0].value == 0 and key not in ws.everything_stored()


@pytest.mark.parametrize(
    ("options", "expected"), [({}, 0), ({"negate": True, "fields": {"output": "output"}}, 1)], ids=["wanted", "named"]
)
def test_other_checks_read_the_last_answer(ws, options, expected):
    assert talk(ws, {"contains": {"value": "A17"} | options}, "A17", "Bye.").results[0].value == expected


def test_a_ban_reads_neither_the_user_nor_the_history_of_a_log(ws):
    polite = {"target": lambda: "Sorry."}
    run = ws.run([{"turns": ["You idiot.", "Bye."]}], polite, conversation={"turns": "turns"}, objective=[BAN])
    assert run.results[0].value == 1
    log = [["human", "Hello."], ["ai", "You idiot."], ["human", "What?"]]
    assert ws.run([{"messages": log, "output": "Sorry."}], objective=[BAN]).results[0].value == 1
    assert ws.run(options=polite).results[0].value == 1


def test_only_the_last_answer_must_have_the_part_to_extract(ws):
    not_blank = {"regex": {"pattern": "^$", "negate": True, "extract": "Answer: (.*)"}}
    assert talk(ws, not_blank, "Hello.", "Answer: 3").results[0].value == 1
    assert talk(ws, not_blank, "Answer: 3", "Bye.").results[0].value == 0


@pytest.mark.parametrize(
    ("negate", "gate", "expected"), [(True, {"min": 1}, (0, 1)), (False, {"max": 0}, (1, 0))], ids=["negated", "capped"]
)
def test_a_rescored_ban_holds_for_every_answer(ws, negate, gate, expected):
    gates = [{"metric": "contains"} | gate]
    talk(ws, {"contains": {"value": "fool", "negate": negate}}, "You idiot.", "Bye.", gates=gates)
    talk(ws, {"contains": {"value": "idiot", "negate": negate}}, "Hello.", "Bye.", gates=gates)
    [compared] = evalstack.compare(
        "previous", "latest", rescore=True, spec="spec.yaml", target=lambda input: input
    ).results
    assert (compared.a, compared.b) == expected
