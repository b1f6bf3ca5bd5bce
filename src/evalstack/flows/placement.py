"""Where a deployed flow runs. Checking this needs no import of Prefect."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from evalstack.core.errors import invalid


@dataclass(frozen=True)
class Placement:
    """Where a pool's workers find the workspace."""

    pool: str
    workspace: str | None = None
    git: str | None = None
    branch: str | None = None
    image: str | None = None

    def __post_init__(self) -> None:
        address = urlsplit(self.git or "")
        if address.password or (address.scheme.startswith("http") and address.username):  # `git@` alone is no secret
            what = "Prefect would store the credentials in this address."
            raise invalid("--git", what, "Give them to the workers' Git instead.")
        if self.branch and not self.git:
            raise invalid("--branch", "It names a branch of --git, which is not given.")
        if self.workspace and not self.git and not PurePosixPath(self.workspace).is_absolute():
            raise invalid("--workspace", "A worker starts each run in an empty folder.", "Give an absolute path.")
