"""`judges`: the versions of judges that runs have used, and how two of them differ."""

from contextlib import closing
from dataclasses import dataclass

from evalstack.core.errors import invalid, suggest
from evalstack.labels.in_force import stored_in_force
from evalstack.labels.records import Calibration
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse
from evalstack.reports import history
from evalstack.reports.history import JudgeVersion, PartChange


@dataclass(frozen=True)
class VersionDifference:
    """The hashes of two versions, and each part in which they differ."""

    before: str
    after: str
    changes: list[PartChange]


@dataclass(frozen=True)
class VersionInFull:
    """One version in the history of a spec's judge."""

    use: JudgeVersion
    definition: list[tuple[str, str]]  # each part's name and text
    changes: list[PartChange]  # from that spec's version before
    calibration: Calibration | None  # the one in force


def versions_in(store: Store, metric: str | None = None) -> list[JudgeVersion]:
    """The versions of all judges, or of those with one id, by spec and oldest first."""
    return history.judge_versions(store, metric)


def history_of(store: Store, spec: str, metric: str) -> list[VersionInFull]:
    """The versions of one spec's judge, newest first."""
    if not (used := [each for each in versions_in(store, metric) if each["spec"] == spec]):
        raise invalid(metric, f"No run of `{spec}` has used such a judge.")
    found = []
    for use, earlier in zip(used, [used[0], *used], strict=False):
        own = use["judge_version"]
        definition = list(history.parts(versions.expanded(store, own)))
        in_force = stored_in_force(store, own, JudgeUse(spec, metric))
        calibration = Calibration.model_validate(in_force.report) if in_force else None
        changes = history.differences(store, earlier["judge_version"], own)
        found.append(VersionInFull(use, definition, changes, calibration))
    return found[::-1]


def list_versions(store_url: str | None, name: str | None = None) -> list[JudgeVersion]:
    """Every judge version with its use, or only those that a name such as `tone` or `tone@2` stands for."""
    listed = []
    if store := Store.existing(store_url):
        with closing(store):
            listed = versions_in(store)
    if name is None:
        return listed
    if not (named := [judge for judge in listed if name in (judge["metric"], judge["version"])]):
        raise invalid(name, "There is no such judge.", suggest(name, (judge["metric"] for judge in listed)))
    return named


def compare_versions(store_url: str | None, first: str, second: str) -> VersionDifference:
    """How two versions differ. Each is named by its label or by the start of its hash."""
    with closing(Store.read(store_url)) as store:
        return difference_in(store, first, second)


def difference_in(store: Store, first: str, second: str) -> VersionDifference:
    """The same, in a store that is open."""
    before, after = versions.find(store, first), versions.find(store, second)
    return VersionDifference(before, after, history.differences(store, before, after))
