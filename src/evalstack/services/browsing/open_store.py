"""A store that stays open between requests. A front door holds it, and only hands it to services."""

from typing import TypeAlias

from evalstack.registry.connection.location import store_url
from evalstack.registry.connection.store import Store

OpenStore: TypeAlias = Store


def address_of(given: str | None) -> str:
    """The URL of the store that `--store`, the environment or the workspace names."""
    return store_url(given)


def open_if_any(url: str) -> OpenStore | None:
    """Open the store. None until the first run has made it."""
    return Store.existing(url)


def open_existing(url: str | None) -> OpenStore:
    """Open the store. Raises InvalidInput where there is none yet."""
    return Store.read(url)
