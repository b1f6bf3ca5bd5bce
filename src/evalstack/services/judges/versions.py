"""`judges`: the versions of judges that runs have used, and how two of them differ."""

from contextlib import closing
from dataclasses import dataclass

from evalstack.core.errors import invalid, suggest
from evalstack.registry import versions
from evalstack.registry.store import Store
from evalstack.reports import history
from evalstack.reports.history import JudgeVersion, PartChange


@dataclass(frozen=True)
class VersionDifference:
    """The hashes of two versions, and each part in which they differ."""

    before: str
    after: str
    changes: list[PartChange]


def list_versions(store_url: str | None, name: str | None = None) -> list[JudgeVersion]:
    """Every judge version with its use, or only those that a name such as `tone` or `tone@2` stands for."""
    listed = []
    if store := Store.existing(store_url):
        with closing(store):
            listed = history.judge_versions(store)
    if name is None:
        return listed
    if not (named := [judge for judge in listed if name in (judge["metric"], judge["version"])]):
        raise invalid(name, "There is no such judge.", suggest(name, (judge["metric"] for judge in listed)))
    return named


def compare_versions(store_url: str | None, first: str, second: str) -> VersionDifference:
    """How two versions differ. Each is named by its label or by the start of its hash."""
    with closing(Store.read(store_url)) as store:
        before, after = versions.find(store, first), versions.find(store, second)
        return VersionDifference(before, after, history.differences(store, before, after))
