"""Judge versions, and what differs between any two versions."""

import difflib
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypedDict

from evalstack.core.cases import as_text
from evalstack.labels.drift import AgreementPoint, agreement_over_time, drift_of
from evalstack.labels.in_force import in_force_as_data
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse


class PartChange(TypedDict):
    """One part in which two versions differ, with both texts and a unified diff."""

    part: str
    before: str | None
    after: str | None
    diff: str


class JudgeVersion(TypedDict):
    """One version of a judge, with its use and how far it can be trusted."""

    version: str
    spec: str
    metric: str
    judge_version: str
    prompt_version: str | None
    model_version: str | None
    first_used: datetime
    last_used: datetime
    runs: int
    scores: int
    model: str
    changed: list[str]  # the parts in which it differs from the spec's version before
    calibration: dict[str, Any] | str
    drift: str | None
    agreement: list[AgreementPoint]


def judge_versions(store: Store, metric: str | None = None) -> list[JudgeVersion]:
    """The versions of every judge or of one, oldest first. Judges of one name in two specs are two judges."""
    listed = []
    earlier: dict[tuple[str, str], dict[str, Any]] = {}
    for row in versions.judges(store, metric):
        definition = versions.expanded(store, row.judge_version)
        changes = _changes(earlier.get((row.spec, row.metric), definition), definition)
        earlier[row.spec, row.metric] = definition
        listed.append(
            JudgeVersion(
                version=row.label,
                spec=row.spec,
                metric=row.metric,
                judge_version=row.judge_version,
                prompt_version=row.prompt_version,
                model_version=row.model_version,
                first_used=row.first_used,
                last_used=row.last_used,
                runs=row.runs,
                scores=row.scores,
                model=model_name(definition),
                changed=[change["part"] for change in changes],
                calibration=in_force_as_data(store, row.judge_version, JudgeUse(row.spec, row.metric)),
                drift=drift_of(store, row.judge_version),
                agreement=agreement_over_time(store, row.judge_version),
            )
        )
    return listed


def model_name(definition: dict[str, Any]) -> str:
    """The model of a judge version, or those of its panel."""
    model = definition.get("model") or {}
    return ", ".join(member["model"] for member in model.get("panel", [model]) if member)


def differences(store: Store, before: str, after: str) -> list[PartChange]:
    """Each part in which two versions differ, with both texts and a unified diff."""
    return _changes(versions.expanded(store, before), versions.expanded(store, after))


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[PartChange]:
    old, new = dict(parts(before)), dict(parts(after))
    return [
        {"part": part, "before": old.get(part), "after": new.get(part), "diff": diff_of(old.get(part), new.get(part))}
        for part in old | new
        if old.get(part) != new.get(part)
    ]


def parts(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A version's content as texts, each named by a dotted path without repeats: `model`, not `model.model`."""
    parent = prefix.rstrip(".")
    for name, value in content.items():
        if name == "messages" and _is_prompt(value):
            yield parent, "\n".join(f"--- {message['role']} ---\n{message['template'].rstrip()}" for message in value)
        elif isinstance(value, dict):
            yield from parts(value, prefix if name in ("options", parent) else f"{prefix}{name}.")
        elif value is not None:
            yield (parent if name == parent else prefix + name), as_text(value)


def _is_prompt(messages: object) -> bool:
    """A service's request, or the options of a user's metric, may have `messages` of another form."""
    return isinstance(messages, list) and all(
        isinstance(message, dict) and message.keys() == {"role", "template"} for message in messages
    )


def diff_of(before: str | None, after: str | None) -> str:
    """A unified diff of two texts, without its headers."""
    lines = difflib.unified_diff((before or "").splitlines(), (after or "").splitlines(), lineterm="", n=2)
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))
