"""Images, each stored once however many cases, requests and runs name it."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select

from evalstack.core.images import NAME_START, ImageSource, names_in
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.tables import cases, images


@dataclass(frozen=True)
class StoredImages:
    """The store as a source of images."""

    store: Store

    def content_of(self, name: str) -> bytes | None:
        rows = self.store.rows(select(images.c.content).where(images.c.name == name))
        return rows[0].content if rows else None


def add(store: Store, names: Iterable[str], source: ImageSource) -> None:
    """Store the images that are new. The cases that name them must be stored first, or `prune` could remove them."""
    for batch in batches(sorted(names)):
        stored = {row.name for row in store.rows(select(images.c.name).where(images.c.name.in_(batch)))}
        for name in batch:
            if name not in stored and (content := source.content_of(name)):
                with store.writing() as connection:
                    connection.execute(
                        store.insert(images).on_conflict_do_nothing(), {"name": name, "content": content}
                    )


def remove_unused(connection: Connection) -> int:
    """Remove those that no stored case names, and count them."""
    unused = set(connection.scalars(select(images.c.name)))
    naming = select(cases.c.fields).where(cases.c.fields.contains(NAME_START)).execution_options(yield_per=200)
    for fields in connection.scalars(naming) if unused else ():
        unused.difference_update(names_in(fields))
    for batch in batches(unused):
        connection.execute(delete(images).where(images.c.name.in_(batch)))
    return len(unused)
