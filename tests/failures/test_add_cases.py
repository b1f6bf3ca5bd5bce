"""`cases add`."""

import json

import pytest
from support.workspace import rows

from evalstack.services.failures.add_cases import keep_case


def add(ws, file, where="exact_match < 1", code=0):
    return ws.cli("cases", "add", "--where", where, "--to", file, "--json", code=code).json


def test_a_conversation_is_kept_up_to_the_question_and_without_secrets(ws):
    ws.write(".env", "SHOP_API_KEY=sk-live-7f3a9c1e5b2d4f6a8c0e\n")
    asked = {"role": "user", "content": "Is sk-live-7f3a9c1e5b2d4f6a8c0e valid?"}
    log = [asked, {"role": "assistant", "content": "Bad"}]
    case = {"id": "a", "messages": log, "output": "Bad", "reference": "Yes", "contexts": ["x"], "desk": "b"}
    run = ws.run([case], objective=["exact_match"]).run
    assert keep_case(ws.store, ws.scores("exact_match", "score_id")["a"], ws.folder / "r.jsonl").added == ["a"]
    kept = json.loads((ws.folder / "r.jsonl").read_text())
    assert kept.pop("messages")[-1]["content"].startswith("Is [secret:SHOP_API_KEY:")
    assert kept == {"id": "a", "reference": "Yes", "desk": "b", "from_run": run, "from_case": "a"}


@pytest.mark.parametrize(
    ("name", "before", "added"),
    [
        ("r.csv", b"\xef\xbb\xbfID;Question;Expected\r\nx;Why?;So", "\r\nc2@{run};Question 2?;reply-00002\r\n"),
        ("r.jsonl", b'{"id": "c2",  "question": "Why?"}\n\n', '{{"id":"c2@{run}","question":"Question 2?",'),
    ],
)
def test_a_file_keeps_its_bytes_and_its_layout_and_gets_a_case_once(ws, name, before, added):
    file, run = ws.write(name, before), ws.run(rows(4, [2]), objective=["exact_match"]).run
    add(ws, name)
    assert (after := file.read_bytes()).startswith(before + added.format(run=run).encode())
    ws.run()
    assert (add(ws, name)["known"], file.read_bytes()) == (1, after)


def test_a_formula_stays_text_in_a_sheet_and_is_read_back_as_it_was(ws):
    ws.run([{"id": "a", "input": "=1+1", "output": "3", "reference": "=1+1"}], objective=["exact_match"])
    add(ws, "r.csv")
    assert "a,'=1+1,'=1+1," in (ws.folder / "r.csv").read_text()
    ws.run({"path": "r.csv", "fields": {"output": "input"}}, objective=[{"regex": "^=1"}])
    assert ws.scores("regex") == {"a": 1}


def test_what_cannot_be_added_is_refused_and_changes_nothing(ws):
    ws.run(rows(4, [2]), objective=["exact_match"])
    file = ws.write("r.csv", "id,input\nx,Why?\n")
    assert "no column for reference" in add(ws, "r.csv", code=2)["problems"][0]["what"]
    assert add(ws, "n.csv", "exact_mach < 1", code=2)["problems"][0]["fix"] == "Did you mean `exact_match`?"
    assert "outside 0..1" in add(ws, "n.csv", "exact_match < 3", code=2)["problems"][0]["what"]
    assert add(ws, "n.csv", "id == 'none'")["added"] == []
    assert file.read_text() == "id,input\nx,Why?\n" and not (ws.folder / "n.csv").exists()


def test_the_same_id_and_question_on_another_document_is_another_case(ws):
    for document, reference, added in (("Lease", "Short.", 1), ("Will", "Short.", 1), ("Will", "Mended.", 0)):
        case = {"id": "1", "input": "Summarise.", "document": document, "output": "Bad", "reference": reference}
        ws.run([case], objective=["exact_match"])
        assert len(add(ws, "r.jsonl")["added"]) == added


def test_an_answer_before_the_users_closing_words_is_left_out(ws):
    log = [{"role": role, "content": text} for role, text in [("user", "Why?"), ("assistant", "Bad"), ("user", "Bye")]]
    case = {"messages": log, "output": "Bad", "reference": "So"}
    ws.run([case | {"id": "closed"}, case | {"id": "repeated", "input": "Bye"}], objective=["exact_match"])
    add(ws, "r.jsonl")
    assert [json.loads(line)["messages"] for line in (ws.folder / "r.jsonl").read_text().splitlines()] == [log[:1], log]
