"""What she said goes from all that later work made of it, although the command names only her number."""

import json
import os
from pathlib import Path

import pytest
from support.dialogues import calling, says, with_bot
from support.provider import failure, grade
from support.sheets import label_all
from support.workspace import rows

TOOL = '''
    def look_up(state):
        """The customer's record."""
        state["seen"] = state["name"]
        return state["name"]
'''
HERS = ("--where", "customer == 'c-1042'", "--yes")


def said(text):
    return "Quill" if "Quill" in text else "Smith"


def holding_her(ws):
    files = [*ws.folder.glob("store.db*"), *Path(os.environ["EVALSTACK_HOME"]).glob("workbench/**/*")]
    tables = ["store"] if "Quill" in ws.everything_stored() else []
    return tables + [file.name for file in files if file.is_file() and b"Quill" in file.read_bytes()]


@pytest.mark.both_stores
def test_a_conversation_with_tools_their_state_and_a_simulated_user(ws, provider):
    def answer(request):
        name, last = said(request.prompt), request.body["messages"][-1]
        if request.body["model"] == "customer":
            is_first_try = "Reply again" not in request.prompt and len(request.body["messages"]) < 3
            return f"I am {name}, unreadably." if is_first_try else says(f"I am {name}.", "Hello" in request.prompt)
        if request.body["model"] == "grader":
            return grade("pass", f"It greets {name}.")
        if last["role"] == "tool" and "again" in last["content"]:
            return failure(400, f"{name} was flagged.")
        return f"Hello {name}." if last["role"] == "tool" else calling(("look_up", {}))

    provider.answer = answer
    ws.write("tasks/shop.py", TOOL)
    people = [("c-1042", "Quill"), ("c-1042", "Quill again"), ("c-7", "Smith")]
    data = [
        {"id": f"c{i}", "customer": customer, "goal": f"Be known as {name}.", "state": {"name": name}}
        for i, (customer, name) in enumerate(people)
    ]
    sections = with_bot(provider, tools=[{"python": "shop.look_up"}]) | {
        "conversation": {"user": {"model": "customer", "goal": "{{ goal }}"}, "max_turns": 2},
        "judge": [{"use": "goal_reached"}, {"rubric": {"criteria": "Kind.", "scale": "pass_fail", "over": "turns"}}],
    }
    assert ws.run(data, **sections).result("goal_reached").scored == 2
    ws.run()
    assert holding_her(ws)
    ws.cli("erase", *HERS)
    assert holding_her(ws) == [] and "Hello Smith." in ws.everything_stored()
    ws.cli("verify")


@pytest.mark.parametrize("command", [("erase", *HERS), ("prune", "--older-than", "0s", "--with-labelled")])
def test_labels_from_a_review_and_what_calibrate_tune_and_failures_made_of_them(ws, provider, command):
    def answer(request):
        name = said(request.prompt)
        if "Write guidelines" in request.prompt:
            return json.dumps({"guidelines": ["Be strict."]})
        if '"kinds"' in request.prompt:
            return json.dumps({"kinds": [{"name": name, "description": name}], "assignments": [{"line": 1, "kind": 1}]})
        return grade("fail" if name == "Quill" else "pass", f"It is for {name}.")

    provider.answer = answer
    data = [row | {"customer": f"c-{i}"} for i, row in enumerate(rows(60))]
    data[3] |= {"customer": "c-1042", "input": "I am Quill.", "output": "Dear Quill."}
    rubric = {"rubric": {"id": "quality", "criteria": "Right.", "scale": "pass_fail"}}
    ws.run(data, **provider.judging(rubric), human={"sample": 1})
    ws.write("registry/models/sorter.yaml", json.dumps(provider.model("openai/sorter")))
    ws.cli("failures", "latest", "--metric", "quality", "--model", "sorter")
    label_all(ws, lambda row: {"label": "pass" if row["case"][-1] in "13579" else "fail", "note": said(repr(row))})
    ws.cli("calibrate", "spec.yaml")
    ws.cli("tune", "spec.yaml")
    ws.cli(*command)
    assert holding_her(ws) == []
    ws.cli("verify")
