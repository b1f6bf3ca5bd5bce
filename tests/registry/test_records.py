"""Runs, steps and scores come back from the store as typed records, also from a store that 0.1.0 made."""

import gzip
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import orjson
import pytest
from support.workspace import questions

from evalstack.core.json_values.jsontext import encode
from evalstack.core.results.step_settings import ReviewQuestion, ReviewQueue, StepSettings
from evalstack.registry.connection.store import Store
from evalstack.registry.records import metric_steps, target_steps
from evalstack.registry.run_data import runs, scores
from evalstack.reports.report import Report
from evalstack.reports.summary import so_far


def test_settings_come_back_as_they_were_stored():
    settings = StepSettings(
        "tone",
        ["call: bot"],
        3,
        {"output": ["output", "bot"]},
        ["gpt"],
        ReviewQueue(0.1, "salt", "chat"),
        scale=(1, 5),
        review=ReviewQuestion("Polite?", {"levels": [1, 5]}, is_share=False),
        random_labels=["ada"],
        screen=["token_f1"],
        answer_columns=["verdict"],
        undirected=["refused"],
    )
    assert StepSettings.from_json(orjson.loads(encode(asdict(settings)))) == settings


@pytest.mark.both_stores
def test_a_run_its_steps_and_its_scores(ws):
    ws.write("tasks/bot.py", "def answer(input):\n    return 'yes'\n")
    report = ws.run(
        questions(2), targets={"bot": {"python": "bot.answer"}}, objective=[{"exact_match": {"pass_at": 1}}]
    )
    with closing(Store.read()) as store:
        run = runs.find(store, "latest")
        steps = runs.steps_of(store, run.number)
        [call], [metric] = target_steps(steps).values(), metric_steps(steps)
        scored = scores.of_step(store, metric.id)
    assert (run.id, run.cases, run.window, Report.frozen_in(run).status) == (report.run, 2, None, "passed")
    assert (metric.settings.after, metric.settings.kind, metric.settings.pass_at) == (
        [call.settings.name],
        "exact_match",
        1,
    )
    assert sorted((score.case_id, score.target, score.scored_value) for score in scored) == [
        ("c0", "bot", 0),
        ("c1", "bot", 0),
    ]


def test_the_runs_of_the_first_release_open_and_give_the_figures_that_it_froze(ws):
    with closing(sqlite3.connect(ws.folder / "store.db")) as old:
        old.executescript(gzip.decompress(Path(__file__).with_name("judges_0001.sql.gz").read_bytes()).decode())
    with closing(Store.read()) as store:
        run = runs.find(store, "latest")
        frozen, recomputed = Report.frozen_in(run), so_far(store, run)
    assert (run.evalstack_version, len(frozen.results)) == ("0.1.0", 7)
    assert [(result.version, result.scored, result.scale, result.value) for result in recomputed.results] == [
        (result.version, result.scored, result.scale, pytest.approx(result.value)) for result in frozen.results
    ]
