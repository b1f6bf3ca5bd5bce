"""Which database a command uses. Imports nothing heavy."""

import os
import re
from pathlib import Path

from evalstack.core.errors import invalid
from evalstack.core.secrecy import secrets

FOLDER = ".evalstack"
_OPTIONS = re.compile(r"\?\w+=[^/?]*$")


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


def sqlite_file(url: str) -> tuple[Path, str]:
    """The file and the driver's options. A path is literal: a folder may have `%20` or `?` in its name."""
    location = url.partition(":///")[2]
    options = _OPTIONS.search(location)
    return (Path(location[: options.start()]), options[0]) if options else (Path(location), "")


def create_private(file: Path) -> None:
    """Create a store's file for its owner alone. SQLite gives its `-wal` and `-shm` files the same permissions."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    file.touch(0o600)
    if file.parent.name == FOLDER:
        (file.parent / ".gitignore").write_text("*\n")


def shared_store_url(given: str | None, who: str) -> str:
    """The store's URL, for workers on other machines. Raises InvalidInput for SQLite."""
    if (url := store_url(given)).startswith("sqlite"):
        what = f"{who} may be on other machines, and a SQLite file can be shared only on one."
        raise invalid(url, what, "Name a PostgreSQL database with --store.")
    return url


def _default_folder() -> Path:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / FOLDER / "store.db").exists():
            return folder / FOLDER
        if (folder / ".git").exists():
            break
    return here / FOLDER
