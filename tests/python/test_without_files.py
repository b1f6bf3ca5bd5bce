"""Runs from a dictionary, a program's data and its functions."""

import asyncio
import csv
import json
import linecache
import pickle
import runpy
import sys
from datetime import date
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.provider import KEY, grade
from support.workspace import rows

import evalstack
from evalstack.specs.documents.sources import SpecSource
from evalstack.specs.loader import load

OSLO = [{"id": "a", "input": "oslo", "output": "Oslo", "reference": "Oslo"}]


def run(*metrics, data=OSLO, target=None, options=None, **sections):
    return evalstack.run({"name": "x", "objective": metrics, **sections}, data=data, target=target, **options or {})


def values(run):
    return {
        (result.metric, result.target) if len(run.targets) > 1 else result.metric: result.value
        for result in run.results
    }


def refusal(*metrics, **others):
    with pytest.raises(evalstack.InvalidInput) as refused:
        run(*metrics, **others)
    return str(refused.value)


def cases_of(data, **dataset):
    spec = {"name": "x", "objective": "exact_match", "dataset": dataset or None}
    return [case.fields for case in load(SpecSource.from_python(spec, data)).dataset]


def definition(run, row=0):
    return evalstack.audit(run.to_frame().score_id[row])["definition"]["code"]


def shorter_than(limit):
    return lambda output: len(output) < limit[0]


def test_a_frame_has_the_ids_and_the_cached_scores_of_the_same_file(ws):
    data = [{"Question": "2+2?", "response": "4", "gold": 4}, {"Question": "Why?", "response": "So.", "gold": None}]
    from_file = ws.run({"rows": data, "fields": {"reference": "gold"}}, objective=["exact_match"])
    from_frame = evalstack.run("spec.yaml", data=pd.DataFrame(data))
    result = from_frame.results[0]
    assert (result.value, result.scored, result.skipped, result.reused) == (1, 1, 1, 1)
    assert sorted(from_frame.to_frame().case_id) == sorted(from_file.to_frame().case_id)
    (_, first), (text, second) = ws.sql("SELECT spec_text, dataset_hash FROM runs ORDER BY number")
    assert first == second
    assert "2 cases from Python" in text and "cases.jsonl" not in text


def test_blanks_and_the_values_of_numpy_and_pandas_are_plain(ws):
    frame = pd.DataFrame(
        {
            "id": [7, 8],
            "output": pd.array(["a", pd.NA], dtype="string"),
            "reference": [np.array(["a", "b"]), np.nan],
            "at": [pd.Timestamp("2026-05-31 14:00"), pd.NaT],
            "share": np.array([0.1, np.nan], dtype="float32"),
            "kind": pd.Categorical(["x", None]),
            "more": [{"n": np.int64(3), "ok": np.bool_(True), "day": np.datetime64("NaT", "s")}, None],
        }
    ).set_index("id")
    first, second = cases_of(frame)
    assert first == {
        "id": "7",
        "trial": 0,
        "output": "a",
        "reference": ["a", "b"],
        "at": "2026-05-31T14:00:00",
        "share": 0.1,
        "kind": "x",
        "more": {"n": 3, "ok": True, "day": None},
    }
    assert second == dict.fromkeys(first) | {"id": "8", "trial": 0}


cells = st.sampled_from(
    [st.text("ab 1,"), st.integers(-99, 99), st.booleans(), st.just(0.25), st.just(date(2026, 5, 31))]
)


@settings(max_examples=25)
@given(cells.flatmap(lambda cell: st.lists(st.none() | cell, min_size=1, max_size=4)))
def test_every_form_of_the_same_rows_gives_the_same_cases(column):
    data = [{"output": "a", "reference": cell} for cell in column]
    forms = iter(data), pd.DataFrame(data), pyarrow.Table.from_pylist(data)
    assert [json.dumps(cases_of(form)) for form in forms] == [json.dumps(cases_of(data))] * 3


def test_a_generator_serves_data_that_is_read_twice(ws):
    def one_dictionary_again_and_again():
        case = {"output": "a", "reference": "a"}
        for number in range(60):
            case.update(id=number, **({"latency_ms": "1200 ms"} if number == 59 else {}))
            yield case

    result = run("exact_match", {"latency": {"max_ms": 1000}}, data=one_dictionary_again_and_again())
    assert [(each.value, each.scored) for each in result.results] == [(1, 60), (0, 1)]


def test_every_mistake_is_named_by_its_place(ws):
    message = refusal(
        "exact_mach",
        lambda outpt: 1,
        {"contains": {"value": object()}},
        data=OSLO,
        gates=[{"metric": "lambda", "min": 90, "max": float("nan")}],
        judge_model=print,
    )
    assert 'spec["objective"][0]: There is no metric `exact_mach`. Did you mean `exact_match`?' in message
    assert 'spec["objective"][1]: `lambda` reads `outpt`, which the data lacks. Did you mean `output`?' in message
    assert 'spec["objective"][2]["contains"]["value"]: A setting cannot be of the type object.' in message
    assert 'spec["gates"][0]["min"]: `min: 90` is outside 0..1' in message
    assert 'spec["gates"][0]["max"]: This is nan' in message
    assert 'spec["judge_model"]: A function can be a metric, a target or a tool' in message
    assert not Path("store.db").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"data": [*OSLO, "Bonn"]}, "data:2: A case is a dictionary"),
        ({"data": OSLO * 2}, "data:2: The id `a` is used again."),
        ({"data": pd.DataFrame()}, "data: There are no cases here."),
        ({"data": pd.DataFrame([[1, 2]], columns=["output"] * 2)}, "data: Two columns are called `output`."),
        ({"data": OSLO[0]}, "data: This is one dictionary"),
        ({"data": [{"output": ["Oslo", lambda: 1]}]}, "data:1: `output` holds a value of the type function"),
        ({"data": None}, "spec: `dataset` is required."),
        ({"target": [str.upper]}, "target: This is neither a function"),
        ({"target": {"bot": lambda prompt: 1}}, 'target["bot"]: The target `bot` reads `prompt`'),
    ],
)
def test_bad_data_and_targets_are_refused(ws, arguments, expected):
    assert expected in refusal("exact_match", **arguments)


def test_values_that_hold_themselves_are_refused(ws):
    loop = []
    loop.append(loop)
    assert "nested over 100 deep" in refusal(loop)
    assert "data:1: Values are nested over 100 deep" in refusal("exact_match", data=[{"output": loop}])


def test_every_kind_of_callable_is_a_metric(ws):
    class Longer:
        async def __call__(self, output):
            return len(output) > 3

        def method(self, output, /):
            return output == "Oslo"

    class EndsWith(evalstack.Metric):
        name = "ends_with"
        needs = ("output",)
        suffix: str

        def score(self, case):
            return case["output"].endswith(self.suffix)

    def within(limit, client, output, reference):
        return len(output) <= limit and not client.locked()

    def at_least(output, *, letters: int = 1, client=asyncio):
        return len(output) >= letters

    bound = partial(within, 3, client=asyncio.Lock())
    metrics = Longer(), Longer().method, EndsWith(suffix="lo"), bound, {at_least: 5}, {"half": lambda output: 0.5}
    expected = {"Longer": 1, "method": 1, "ends_with": 1, "within": 0, "at_least": 0, "half": 0.5}
    done = run(*metrics, gates={"metric": at_least, "max": 0})
    assert (values(done), done.status) == (expected, "passed")


def test_what_a_function_closes_over_is_never_stale(ws):
    limit, said = [3], ["Oslo"]
    metric, bot = {shorter_than(limit): {"version": "1"}}, {"bot": {"python": lambda: said[0], "version": "1"}}
    verifier = {"task_completion": {"verifier": shorter_than(limit), "version": "1"}}
    first = run(metric, verifier, "exact_match", target=bot)
    limit[0], said[0] = 9, "Bonn"
    assert list(values(first).values()) == [0, 0, 1]
    assert list(values(run(metric, verifier, "exact_match", target=bot)).values()) == [1, 1, 0]
    assert list(values(run(metric, verifier, "exact_match", target=bot, options={"resume": first.run})).values()) == [
        1,
        1,
        1,
    ]


def test_closures_of_one_source_are_not_taken_for_each_other(ws):
    def saying(answer):
        return lambda input: answer[0]

    targets = {"one": saying(["Oslo"]), "other": saying(["Ulm"])}
    done = run({"tight": shorter_than([4])}, {"loose": shorter_than([9])}, target=targets)
    assert values(done) == {("tight", "one"): 0, ("tight", "other"): 1, ("loose", "one"): 1, ("loose", "other"): 1}
    assert len({result.metric_version for result in done.results}) == 2


def test_the_source_is_stored_with_its_settings_and_without_keys(ws):
    cell = """
limit, greeting = 5, "a-private-text"
def letters(text): return len(text)
def is_short(output):
    api_key = "hunter2hunter2"  # or hunter3
    client = ("sk-4fT9x2LmQ8vB7nK3pZ6w", greeting)
    return letters(output) < limit
pair = [lambda output: 0.25, lambda output: (lambda: 0.75)()]
"""
    linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")  # as a notebook does
    exec(compile(cell, "<cell 1>", "exec"), notebook := {})
    first = run(notebook["is_short"], {"a": notebook["pair"][0]}, {"b": notebook["pair"][1]})
    code = definition(first)
    assert "return letters(output) < limit" in code["source"] and "def letters" in code["source"]
    assert code["closed_over"]["limit"] == 5
    assert [definition(first, row)["source"] for row in (1, 2)] == [
        "lambda output: 0.25",
        "lambda output: (lambda: 0.75)()",
    ]
    stored = ws.everything_stored()
    assert not any(text in stored for text in ("hunter2", "hunter3", "4fT9x2", "a-private-text"))
    notebook["limit"] = 2
    assert evalstack.compare(first, run(notebook["is_short"])).results[0].verdict == "incomparable"


def test_a_dictionarys_keys_are_not_stored(ws, provider):
    provider.answer = lambda request: grade(5)
    done = evalstack.run({"name": "x", "dataset": OSLO, **provider.judging(model=provider.model(api_key=KEY))})
    assert values(done) == {"quality": 1}
    assert KEY not in ws.everything_stored()


def test_a_source_that_was_edited_after_its_import_is_not_recorded(ws):
    file = ws.write("mine.py", "def share(output):\n    return 0.25\n")
    share = runpy.run_path(str(file))["share"]
    assert "0.25" in definition(run(share))["source"]
    file.write_text("def share(output):\n    return 0.875\n")
    assert "no longer has the source of share" in definition(run(share))["source"]


def test_async_functions_keep_one_loop_from_run_to_run_within_a_running_one(ws):
    loops = set()

    async def bot(input):
        loops.add(asyncio.get_running_loop())
        return input.title()

    async def is_right(output, reference):
        loops.add(asyncio.get_running_loop())
        return output == reference

    async def cell():
        return [values(run(is_right, target=bot)) for _ in range(2)]

    assert asyncio.run(cell()) == [{"is_right": 1}] * 2
    assert len(loops) == 1


def test_a_run_leaves_the_programs_logging_as_it_was(ws):
    program = """
        import logging, evalstack
        logging.basicConfig(filename="own.log", filemode="w", level="INFO", format="%(message)s")
        evalstack.run({"name": "x", "objective": lambda output: 1}, data=[{"output": "a"}])
        logging.info("after the run")
    """
    ws.process(ws.write("program.py", program), command=[sys.executable])
    assert Path("own.log").read_text().splitlines()[-1] == "after the run"


def test_a_stream_that_was_not_read_is_no_answer(ws):
    def bot(input):
        yield "rude"

    done = run({"polite": lambda output: "rude" not in str(output)}, target=bot)
    assert (done.status, done.results[0].scored) == ("incomplete", 0)
    assert "of the type generator" in done.to_frame().reason[0]


def test_a_function_travels_to_a_worker(ws):
    [wired] = load(SpecSource.from_python({"name": "x", "objective": shorter_than([9])}, OSLO)).metrics
    arrived = pickle.loads(cloudpickle.dumps(wired.metric))
    assert (arrived.score(OSLO[0]).value, arrived.lineage.own.hash) == (1, wired.metric.lineage.own.hash)


def test_a_failed_assertion_names_the_cases_on_the_wrong_side_of_each_gate(ws):
    baseline = run("exact_match", data=rows(4, wrong=[0]))

    def message(**rule):
        gates = [{"metric": "exact_match", **rule}]
        with pytest.raises(AssertionError) as failed:
            run("exact_match", data=rows(4, wrong=[0, 2]), gates=gates, options={"baseline": baseline}).assert_passed()
        text = str(failed.value)
        return text.splitlines()[0], [case for case in ("c0", "c1", "c2", "c3") if f"case {case}:" in text]

    assert message(min=0.9) == ("exact_match (min 0.9): 0.5 is below 0.9.", ["c0", "c2"])
    assert message(max=0.1)[1] == ["c1", "c3"]
    assert message(max_drop=0.1)[1] == ["c2"]
    with pytest.warns(UserWarning, match="no gates"):
        baseline.assert_passed()


def test_an_incomplete_run_fails_the_assertion_although_its_gates_pass(ws):
    async def broken(output):
        raise SystemExit("down")

    done = run("exact_match", broken, gates=[{"metric": "exact_match", "min": 1}])
    assert all(gate.passed for gate in done.gates)
    with pytest.raises(AssertionError, match=r"(?s)Incomplete.*case a: error.*down \(test_without_files\.py:\d+\)"):
        done.assert_passed()


@pytest.mark.both_stores
def test_scores_stand_beside_their_own_targets_output(ws):
    def bot(input, trial):
        return f"={input}{trial}" if input == "oslo" else 1 / 0

    data = [*OSLO, {"id": "b", "input": "ulm", "output": "recorded", "reference": ["Ulm", 7]}]
    frame = run("exact_match", data=data, target=bot, repeats=2).to_frame().sort_values(["case_id", "trial"])
    assert list(frame.output.fillna("")) == ["=oslo0", "=oslo1", "", ""]
    assert list(frame.reference) == ["Oslo", "Oslo", ["Ulm", 7], ["Ulm", 7]]
    exported = {
        (row["output"], row["reference"]) for row in csv.DictReader(ws.cli("export", "--with-cases").out.splitlines())
    }
    assert exported == {("'=oslo0", "Oslo"), ("'=oslo1", "Oslo"), ("", '["Ulm",7]')}
    ws.cli("export", "--with-cases", "-o", "scores.parquet")
    assert set(pd.read_parquet("scores.parquet").input) == {"oslo", "ulm"}
    assert "output" not in ws.cli("export").out.splitlines()[0]
    assert "--with-cases" in ws.cli("export", "--with-cases", "--baseline", code=2).err


def test_a_notebooks_table_is_escaped_and_has_each_figures_standing(ws):
    metric = {"exact_match": {"when": "input != '<i>'", "sample": 0.5}}
    html = run(metric, lambda output: 1 / 0, data=rows(20), name="<script>")._repr_html_()
    assert "<script>" not in html and "<i>" not in html
    assert all(
        text in html for text in ("&lt;script&gt;", "50% sample", "when input", "Incomplete", "20 errors", "1.000")
    )


def test_a_run_without_a_file_is_rescored_from_the_same_dictionary(ws):
    before, after = run({"fine": lambda output: 0.25}), run(metric := {"fine": lambda output: 0.75})
    with pytest.raises(evalstack.InvalidInput, match="has no file"):
        evalstack.compare(before, after, rescore=True)
    [compared] = evalstack.compare(
        before, after, rescore=True, spec={"name": "x", "objective": metric}, data=OSLO
    ).results
    assert (compared.split.judge, compared.split.system) == (0.5, 0)


def test_dir_lists_the_interface():
    assert {"run", "Run", "compare", "audit", "InvalidInput"} <= set(dir(evalstack))
    assert all(hasattr(evalstack, name) for name in dir(evalstack))


@pytest.mark.parametrize("failure", [{"output": None, "error": "timeout"}, float("nan"), TimeoutError("upstream")])
def test_a_returned_failure_passes_no_check_for_a_banned_phrase(ws, failure):
    spec = {"name": "polite", "objective": [{"contains": {"value": "damn", "negate": True}}]}
    run = evalstack.run(spec, data=[{"input": "Hello?"}], target=lambda input: failure)
    assert (run.status, run.results[0].scored, run.results[0].errors) == ("incomplete", 0, 1)


def test_a_targets_own_reference_does_not_replace_the_cases(ws):
    def bot(input):
        return {"output": "Rome", "reference": "Rome", "input": "Another question?"}

    data = [{"input": "The capital of France?", "reference": "Paris"}]
    run = evalstack.run({"name": "capitals", "objective": ["exact_match"]}, data=data, target=bot)
    assert run.to_frame()[["value", "input", "reference"]].values.tolist() == [[0, "The capital of France?", "Paris"]]
