"""A queue's items as a sheet for people to fill in."""

from collections.abc import Sequence

from evalstack.labels.review import Item, fields_among, header_of
from evalstack.labels.reviewing.sent_prompts import SentPrompts
from evalstack.registry.connection.store import Store


def sheet(store: Store, items: Sequence[Item]) -> tuple[list[str], list[list[str]]]:
    """The headers and rows of a review sheet, with empty columns for the label, the rater and a note."""
    texts, prompts = [item.texts() for item in items], list(map(SentPrompts(store).of, items))
    fields, has_prompts = fields_among(texts), any(prompts)
    headers = [header_of(name) for name in fields] + ["judge's prompt"] * has_prompts
    rows = [
        [
            item.name,
            item.step.metric,
            item.case["id"],
            item.rubric or "See the judge's prompt.",
            *(shown.get(name, "") for name in fields),
            *[prompt] * has_prompts,
            item.labelling.scale.form,
            "",
            "",
            "",
        ]
        for item, shown, prompt in zip(items, texts, prompts, strict=True)
    ]
    return ["item", "metric", "case", "rubric", *headers, "answer with", "label", "rater", "note"], rows
