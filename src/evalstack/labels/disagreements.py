"""A table of the outputs on which judges and people differ, to be read by whoever mends the rubric or the labels."""

from collections.abc import Sequence

from evalstack.core.secrecy.redaction import masked
from evalstack.labels import review
from evalstack.labels.records import Calibration
from evalstack.registry.connection.store import Store


def table(store: Store, calibrations: Sequence[Calibration]) -> tuple[list[str], list[list[object]]]:
    """The headers and the rows: each judge's disagreements, the largest first, with the texts that it judged."""
    found = [(judge.metric, each) for judge in calibrations for each in judge.disagreements]
    items = review.items_by_id(store, [each.score_id for _, each in found])
    texts = {score_id: item.texts() for score_id, item in items.items()}
    columns = review.fields_among(texts.values())
    rows: list[list[object]] = [
        [
            metric,
            each.case_id,
            *(texts.get(each.score_id, {}).get(name, "") for name in columns),
            each.people,
            each.judge,
            each.reason,
            masked("\n".join(each.notes)),
            each.score_id,
        ]
        for metric, each in found
    ]
    return ["metric", "case", *map(review.header_of, columns), "people", "judge", "reason", "notes", "score_id"], rows
