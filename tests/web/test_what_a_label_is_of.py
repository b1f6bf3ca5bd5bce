"""A label is of all that its judge read, and keeps its output for as long as it counts."""

from contextlib import closing
from datetime import timedelta

import pytest
from support.provider import grade
from support.workspace import rows

from evalstack.registry import pruning
from evalstack.registry.connection.store import Store
from evalstack.registry.types import now
from evalstack.services.judges.queues import show_queue
from evalstack.services.judges.rating import Rating


def judged(ws, provider, prompt, summaries):
    provider.answer = lambda request: grade(4)
    data = [row | {"summary": summary} for row, summary in zip(rows(2), summaries, strict=True)]
    ws.run(data, **provider.judging({"rubric": {"id": "ok", "prompt": prompt}}), human={"sample": 1})


def label_all(store):
    """Returns the ids of the scores."""
    found = []
    while score := (rating := Rating(store, "latest", "Ada")).next_open():
        rating.label(score, "5")
        found.append(score)
    return found


@pytest.mark.parametrize("prompt", ["Is {{ summary }} short?", "Does {{ summary }} fit {{ output }}?"])
@pytest.mark.parametrize("is_of_first_release", [False, True])
def test_a_label_does_not_pass_to_a_changed_column(ws, provider, prompt, is_of_first_release):
    judged(ws, provider, prompt, ["Old.", "Same."])
    with closing(Store.open(ws.store)) as store:
        first, _ = label_all(store)
        if is_of_first_release:
            ws.sql("UPDATE labels SET subject = substr(subject, 1, 16)")
        assert show_queue(store, "latest").labelled == 2
        judged(ws, provider, prompt, ["New.", "Same."])
        assert show_queue(store, "latest").labelled == 1
        Rating(store, "previous", "Ada").label(first, "1")
        Rating(store, "previous", "Ada").undo(first)
        assert show_queue(store, "previous").labelled == 1


def test_a_label_outlives_a_prompt_that_gains_or_loses_a_column(ws, provider):
    judged(ws, provider, "Is {{ output }} short?", "ab")
    with closing(Store.open(ws.store)) as store:
        label_all(store)
        judged(ws, provider, "Does {{ summary }} fit {{ output }}?", "ac")
        assert len(label_all(store)) == 1
        judged(ws, provider, "Is {{ output }} brief?", "de")
        assert show_queue(store, "latest").labelled == 2


@pytest.mark.both_stores
def test_pruning_keeps_to_its_age_and_to_the_labels_that_count(ws, provider):
    judged(ws, provider, "Is {{ summary }} short?", ["summary-one", "summary-two"])

    def left():
        return sum(text in ws.everything_stored() for text in ("summary-one", "summary-two"))

    with closing(Store.open(ws.store)) as store:
        first, _ = label_all(store)
        Rating(store, "latest", "Ada").undo(first)
        assert (pruning.prune(store, now())["labelled_kept"], left()) == (1, 1)
        pruning.prune(store, now() - timedelta(days=365), with_labelled=True)
        assert left() == 1
    shown = ws.cli("prune", "--older-than", "0s", "--with-labelled", "--dry-run").out
    assert "0 runs, 1 labelled output" in shown
    ws.cli("prune", "--older-than", "0s", "--with-labelled")
    assert left() == 0 and ws.cli("verify", "--json").json["faults"] == []
