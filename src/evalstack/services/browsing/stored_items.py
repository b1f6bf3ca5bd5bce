"""Single things in the store, by their ids: a run, a score's audit, and an image."""

from typing import NamedTuple

from evalstack.core.images import ImageName
from evalstack.registry.connection.store import Store
from evalstack.registry.images import StoredImages
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs
from evalstack.reports.audit import Audit, of_score
from evalstack.reports.cases.score_details import Details


class StoredImage(NamedTuple):
    """An image's bytes, and what kind of file they are."""

    content: bytes
    media_type: str


def named_run(store: Store, name: str) -> StoredRun:
    """The run with this id, or the start of it, `latest` or `previous`."""
    return runs.find(store, name)


def audited_score(store: Store, score_id: str) -> tuple[Audit, Details]:
    """What produced a score, and its details sorted for display."""
    audit = of_score(store, score_id)
    return audit, Details.of(audit["details"])


def stored_image(store: Store, name: str) -> StoredImage | None:
    """The image of this name, if the store has it."""
    if not (parsed := ImageName.parse(name)) or (content := StoredImages(store).content_of(name)) is None:
        return None
    return StoredImage(content, parsed.media_type)
