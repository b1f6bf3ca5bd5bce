"""An incomplete run gives no verdict, so the rows that kept it from passing a gate come before the next run too."""

import pytest
from support.provider import grade
from support.traffic import Traffic


@pytest.fixture
def run(ws, provider):
    """Adds rows, and runs by hand with a judge that fails on the rows with `odd`, unless it is mended."""
    traffic = Traffic(f"sqlite:///{ws.folder}/traffic.db")
    ws.spec(
        traffic.dataset(late="0s"),
        objective=[{"contains": {"id": "no_card", "value": "4111", "negate": True}}],
        **provider.judging(),
        gates=[{"metric": "no_card", "min": 1}],
    )

    def run(*answers, is_mended=False):
        provider.answer = lambda request: "?" if "odd-" in request.prompt and not is_mended else grade(5)
        traffic.add(**dict.fromkeys(answers, 2))
        return ws.run()

    return run


def test_a_rerun_does_not_pass_without_the_rows_that_failed_a_gate(run, provider):
    first = run("card 4111", "odd-1")
    provider.take()
    again = run(is_mended=True)
    assert (first.status, again.status, again.cases, len(provider.take())) == ("incomplete", "failed", 2, 1)
    assert any("also takes 1 row without an error" in note for note in first.notes)
    assert run().status == "no_data"


def test_where_the_gates_passed_only_the_errors_are_taken_again(run):
    assert run("hello", "odd-1").status == "incomplete"
    again = run(is_mended=True)
    assert (again.status, again.cases) == ("passed", 1)


def test_a_row_is_in_three_runs_at_most(run):
    assert [run(*rows).cases for rows in (["card 4111", "odd-1"], [], [], [])] == [2, 2, 2, 0]


def test_the_run_that_gives_rows_up_counts_them_and_promises_no_other_attempt(run):
    run("card 4111", "card 4111 too", "odd-1")
    run()
    last = run()
    assert last.status == "incomplete"
    assert not any("next run" in note for note in last.notes)
    assert any(note.startswith("No later run takes 1 row with an error") for note in last.notes)
    assert any("no later run takes 2 rows without an error" in note for note in last.notes)
