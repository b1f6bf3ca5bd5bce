"""Without ids, a row keeps its derived id, or loses it, but never takes another row's."""

import pytest

from evalstack.datasets.rows import Row
from evalstack.datasets.scan import Reading, scan
from evalstack.datasets.source import Source


def ids(data, **reading):
    rows = [Row("cases.jsonl", line, dict(values)) for line, values in enumerate(data, 1)]
    dataset = scan(Reading(Source(path="cases.jsonl"), lambda: rows, **reading))
    found = [case.id for case in dataset]
    dataset.close()
    return found


def said(text):
    return [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Yes?"},
        {"role": "user", "content": text},
    ]


@pytest.mark.parametrize(
    ("row", "reading"),
    [
        (lambda text: {"input": "Hi", "language": text}, {}),
        (lambda text: {"input": "Hi", "contexts": [text]}, {"produced": ["output"]}),
        (lambda text: {"messages": said(text)}, {}),
    ],
)
def test_rows_that_share_an_input_keep_their_ids_when_one_is_deleted(row, reading):
    before = ids([row(text) | {"output": text, "day": 1} for text in ("de", "en", "fr")], **reading)
    after = ids([row(text) | {"output": "other", "day": 2} for text in ("fr", "en")], **reading)
    assert after == [before[2], before[1]]
    assert ids([row("en")], **reading)[0] not in (before[0], before[2])


def test_a_unique_input_has_the_id_of_its_input_side():
    alone = ids([{"input": "Bye"}])
    assert ids([{"input": "Hi", "language": "de"}, {"input": "Hi"}, {"input": "Bye", "language": "de"}])[2:] == alone
    assert alone == ["f93cf29c3151-1"]


def test_rows_that_differ_only_in_their_outcome_are_numbered():
    first, second = ids([{"input": "Hi", "output": n, "won": n} for n in "ab"], outcomes=["won"])
    assert (first[12:], second) == ("-1", first[:12] + "-2")


def test_the_trials_of_a_case_stay_together():
    data = [{"input": "Hi", "language": ["de", "en"][n % 2], "trial": n // 2, "seed": n} for n in range(4)]
    de, en, *again = ids(data)
    assert again == [de, en] != [de, de]
