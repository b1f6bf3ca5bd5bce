"""Which database a command uses. Imports nothing heavy."""

import os
from pathlib import Path

from evalstack.core import secrets

FOLDER = ".evalstack"


def store_url(given: str | None = None) -> str:
    """`--store`, else EVALSTACK_STORE, else SQLite in the nearest `.evalstack/` from here up."""
    url = given or os.environ.get("EVALSTACK_STORE") or str(_default_folder() / "store.db")
    if "://" not in url:
        url = f"sqlite:///{url}"
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest[1:] not in ("", ":memory:"):
        return f"sqlite:///{Path(rest[1:]).expanduser().absolute()}"  # workers and schedules have other folders
    if ":" in rest.rpartition("@")[0] or "?" in rest:
        secrets.remember_url(url)
    return f"postgresql+psycopg://{rest}" if scheme in ("postgres", "postgresql") else url


def _default_folder() -> Path:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / FOLDER / "store.db").exists():
            return folder / FOLDER
        if (folder / ".git").exists():
            break
    return here / FOLDER
