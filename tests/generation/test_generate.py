"""Cases from documents, through the command line and a scripted provider."""

import json
import re
from collections import Counter

import pytest
from support.provider import failure, grade

from evalstack.formats.junit import junit_of

COMMAND = ("generate", "docs", "--model", "writer", "--json")


def fact(n):
    return f"The frame of bike {n} is covered for {n + 2} years."


def passages_in(request):
    return re.findall(r"<passage>\n(.*?)\n</passage>", request.prompt, re.DOTALL)


def is_check(request):
    return "valid" in request.body["response_format"]["json_schema"]["schema"]["properties"]


def bikes_in(request):
    return [int(re.search(r"bike (\d+)", text)[1]) for text in passages_in(request)]


def written(question, quotes, answer="Some years."):
    return json.dumps({"question": question, "answer": answer, "quotes": quotes})


def honest(request):
    if is_check(request):
        return json.dumps({"reason": "Fine.", "valid": True})
    bikes = bikes_in(request)
    if "does NOT give" in request.prompt:
        return written(f"What colour has bike {bikes[0]}, or bike 7?", [], answer="Red, I guess.")
    return written(f"How long are bikes {bikes} covered?", [fact(n).upper() for n in bikes])


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def ws(ws, provider):
    for n in range(12):
        ws.write(f"docs/bikes/{n}.md", f"# Series {n}\n\nParts are in stock.\n\n{fact(n)}\n")
    ws.write("registry/models/writer.yaml", json.dumps(provider.model()))
    provider.answer = honest
    return ws


@pytest.mark.both_stores
def test_each_kind_rests_on_its_sources_and_is_bought_once(ws, provider):
    made = ws.cli(*COMMAND, "-n", 10, "-o", "a.jsonl").json
    rows, requests = rows_of(ws.folder / "a.jsonl"), provider.take()
    assert Counter(row["kind"] for row in rows) == made["kinds"] == {"single": 6, "multi": 2, "unanswerable": 2}
    assert len(requests) == made["usage"]["calls"] == made["forecast"]["calls"] == 20
    assert len({row["sources"][0] for row in rows}) == len({row["id"] for row in rows}) == 10
    for row in rows:
        assert (row["made_by"], row["written_by"]) == ("model", "openai/grader")
        assert len(row["relevance"]) == {"single": 1, "multi": 2, "unanswerable": 0}[row["kind"]]
        assert row["quotes"] == [fact(int(re.search(r"\d+", path)[0])) for path in row["relevance"]]
        assert ("do not answer" in row["reference"]) == (row["kind"] == "unanswerable")
    of_unanswerable = [request for request in requests if is_check(request) and "colour" in request.prompt]
    assert [7 in bikes_in(request) for request in of_unanswerable] == [True, True]

    ws.cli(*COMMAND, "-n", 10, "-o", "b.jsonl")
    assert (ws.folder / "b.jsonl").read_bytes() == (ws.folder / "a.jsonl").read_bytes()
    assert "This file exists" in ws.cli(*COMMAND, "-n", 11, "-o", "b.jsonl", code=2).err
    assert provider.take() == []
    ws.cli(*COMMAND, "-n", 10, "-o", "c.jsonl", "--seed", 1)
    assert rows_of(ws.folder / "c.jsonl") != rows


def test_every_rejection_is_counted_with_its_cause(ws, provider):
    faults = {
        0: "I would rather not.",
        1: written("How long?", ["The", "frame", "is covered"]),
        2: written("How long is bike 2 covered?", ["The frame of bike 2 is covered for 40 years."]),
        3: written("According to the text, how long is bike 3 covered?", [fact(3)]),
        4: written("Is it long?", [fact(4)]),
        5: written("How long is a frame covered?", [fact(5)]),
        6: written("how long is a FRAME covered", [fact(6)]),
        7: failure(400, "Your request was flagged.", "content_policy_violation"),
    }

    def answer(request):
        if is_check(request):
            return json.dumps({"reason": "It names no bike.", "valid": "Is it long?" not in request.prompt})
        return faults.get(bikes_in(request)[0]) or honest(request)

    provider.answer = answer
    made = ws.cli(*COMMAND, "-n", 12, "--kinds", "single", "-o", "a.jsonl", code=3).json
    causes = {(each["source"], each["cause"]) for each in made["rejections"]}
    expected = {0: "unreadable", 1: "no_quote", 2: "quote_not_found", 3: "needs_passage", 4: "checker", 7: "error"}
    assert causes > {(f"bikes/{n}.md", cause) for n, cause in expected.items()}
    assert {cause for _, cause in causes} == {*expected.values(), "duplicate"} == set(made["rejected"])
    assert (made["cases"], made["ran_out_of"], len(rows_of(ws.folder / "a.jsonl"))) == (5, "calls", 5)
    assert len(provider.take()) <= 36

    shown = ws.cli(*COMMAND[:-1], "-n", 12, "--kinds", "single", "-o", "b.jsonl", code=3).out
    assert "Only 5 of 12 cases" in shown and "A quote is not in the source" in shown
    assert rows_of(ws.folder / "b.jsonl") == rows_of(ws.folder / "a.jsonl")
    assert {bikes_in(request)[0] for request in provider.take()} == {7}


def test_a_multi_case_needs_a_quote_that_each_passage_lacks(ws, provider):
    provider.answer = lambda request: written(
        "Are parts in stock?", ["Parts are in stock.", fact(bikes_in(request)[1])]
    )
    made = ws.cli(*COMMAND, "-n", 2, "--kinds", "multi", "-o", "a.jsonl", code=3).json
    assert (made["rejected"], made["file"]) == ({"one_passage": 5}, None)
    assert not (ws.folder / "a.jsonl").exists()


def test_a_passage_is_used_again_with_what_was_asked_of_it(ws, provider):
    ws.write("one.txt", f"{fact(1)} {fact(2)}")

    def answer(request):
        n = 2 if "bike 1 covered?" in request.prompt else 1
        return honest(request) if is_check(request) else written(f"How long is bike {n} covered?", [fact(n)])

    provider.answer = answer
    command = ("generate", "one.txt", *COMMAND[2:], "--calls-per-case", 9, "-o", "a.jsonl", "-n", 3)
    assert "needs two passages" in ws.cli(*command, "--kinds", "multi", code=2).err
    made = ws.cli(*command, "--kinds", "single", code=3).json
    assert (made["cases"], made["rejected"], made["ran_out_of"]) == (2, {"duplicate": 3}, "passages")


def test_a_spent_budget_leaves_no_file_and_the_command_goes_on_from_there(ws, provider):
    assert ws.cli(*COMMAND, "-n", 4, "-o", "a.csv", "--dry-run").json["max_calls"] == 12
    assert "budget of 5 calls" in ws.cli(*COMMAND, "-n", 4, "-o", "a.csv", "--budget-calls", 5, code=3).err
    assert not (ws.folder / "a.csv").exists() and len(provider.take()) == 5
    assert ws.cli(*COMMAND, "-n", 4, "-o", "a.csv").json["usage"]["calls"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "a.docx"), "not a format"),
        (("-o", "a.jsonl", "-n", 0), "from 1 to 10,000"),
        (("-o", "a.jsonl", "--kinds", "singel"), "Did you mean `single`"),
        (("-o", "a.jsonl", "--kinds", "single=0"), "whole number above 0"),
        (("-o", "a.jsonl", "--checker", "local"), "only yes or no"),
        (("-o", "a.jsonl", "-n", 6000), "take a budget"),
    ],
)
def test_mistakes_are_refused_before_any_call(ws, provider, options, message):
    assert message in ws.cli(*COMMAND, *options, code=2).err
    assert provider.take() == []


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_the_ids_of_chunks_serve_retrieval_at_once(ws, ending):
    chunks = [
        {"id": f"k{n}", "page_content": f"{fact(n)} {fact(n + 1)}", "metadata": {"source": "a.pdf"}} for n in range(4)
    ]
    ws.write("chunks.jsonl", "\n".join(map(json.dumps, chunks)))
    ws.cli("generate", "chunks.jsonl", *COMMAND[2:], "-n", 4, "--kinds", "single", "-o", f"a.{ending}")
    ws.write(
        "tasks/bot.py", "def ask(input):\n    return {'output': '', 'retrieved_ids': ['k' + input.split('[')[1][0]]}"
    )
    report = ws.run(f"a.{ending}", targets={"bot": {"python": "bot.ask"}}, rag=[{"retrieval": "recall"}])
    assert report.results[0].value == (1 + 3 * 0.5) / 4  # all facts but the first are in two chunks


def test_init_leads_from_documents_to_a_run_that_scores_refusals(ws, provider):
    first, _, run = ws.cli("init", "--from", "docs", "--judge", "writer", "--json").json["next"]
    assert provider.take() == []
    ws.cli(*first.replace("-n 50", "-n 10").split()[1:])
    found = "{'output': 'Years.', 'contexts': [], 'retrieved_ids': ['bikes/1.md']}"
    ws.write("tasks/system_docs.py", f"def answer(input):\n    return {found}")

    def judge(request):
        asked = request.body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps({"claims": [{"claim": "Years."}]}) if "claims" in asked else grade(asked["score"]["enum"][0])

    provider.answer = judge
    report = ws.cli(*run.split()[1:], "--json").json
    results = {result["metric"]: result for result in report["results"]}
    assert {name: result["scored"] for name, result in results.items()} == {
        "correctness": 8,
        "refusal": 10,
        "retrieval": 8,
        "faithfulness": 8,
    }
    assert results["refusal"]["value"] == pytest.approx(0.8)
    assert report["model_made_cases"] == 10 and "A model made 10 of 10 cases" in ws.cli("show", "latest").out


def test_refusal_scores_declining_by_kind(ws, provider):
    provider.answer = lambda request: grade("declines" if "No idea" in request.prompt else "answers")
    said = [("Unanswerable", "No idea."), ("unanswerable", "Red."), ("single", "No idea."), ("multi", "Red.")]
    said += [("unanswerable", ""), ("", "Red.")]
    rows = [{"id": n, "input": "Colour?", "output": output, "kind": kind} for n, (kind, output) in enumerate(said)]
    [result] = ws.run(rows, **provider.judging({"use": "refusal"})).results
    assert ws.scores("refusal") == {"0": 1, "1": 0, "2": 0, "3": 1, "4": 0, "5": None}
    assert result.details == {"wrongly_answered": pytest.approx(0.2), "wrongly_declined": pytest.approx(0.2)}
    assert not any("unanswerable" in request.prompt for request in provider.take())


def test_junit_and_compare_say_that_a_model_made_the_cases(ws):
    case = {"id": "a", "output": "Red.", "reference": "Red."}
    by_people = ws.run([case], objective=["exact_match"])
    made = ws.run([case | {"made_by": "model"}], objective=["exact_match"])
    assert "A model made 1 of 1" in junit_of(made) and "A model" not in junit_of(by_people)
    assert "B: A model made 1 of 1" in ws.cli("compare", by_people.run, made.run).out


def test_a_secret_in_a_document_is_not_written_into_the_cases(ws, provider, monkeypatch):
    def quoting(request):
        return honest(request) if is_check(request) else written("Which key?", passages_in(request))

    monkeypatch.setenv("SHOP_API_KEY", secret := "tok-9f8e7d6c5b4a39281716")
    ws.write("setup/keys.md", f"Send the key {secret} with each request.")
    provider.answer = quoting
    ws.cli("generate", "setup", "--model", "writer", "-n", 1, "--kinds", "single", "-o", "a.jsonl")
    cases = (ws.folder / "a.jsonl").read_text()
    assert "Send the key [secret:SHOP_API_KEY:" in cases and secret not in cases
