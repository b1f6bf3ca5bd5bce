"""Judge versions, and what differs between any two versions."""

import difflib
from collections.abc import Iterator
from typing import Any

from evalstack.core.cases import as_text
from evalstack.labels import agreement
from evalstack.registry import versions
from evalstack.registry.store import Store


def judge_versions(store: Store, metric: str | None = None) -> list[dict[str, Any]]:
    listed = []
    earlier: dict[str, dict[str, Any]] = {}
    for row in versions.judges(store, metric):
        definition = versions.expanded(store, row.judge_version)
        changes = _changes(earlier.get(row.metric, definition), definition)
        earlier[row.metric] = definition
        facts = row._asdict() | {
            "scores": int(row.scores),
            "model": model_name(definition),
            "changed": [change["part"] for change in changes],
            "calibration": agreement.in_force(store, row.judge_version),
            "drift": agreement.drift(store, row.judge_version),
            "agreement": agreement.agreement_over_time(store, row.judge_version),
        }
        listed.append({"version": facts.pop("label"), **facts})
    return listed


def model_name(definition: dict[str, Any]) -> str:
    model = definition.get("model") or {}
    return ", ".join(member["model"] for member in model.get("panel", [model]) if member)


def differences(store: Store, before: str, after: str) -> list[dict[str, Any]]:
    """Each part in which two versions differ, with both texts and a unified diff."""
    return _changes(versions.expanded(store, before), versions.expanded(store, after))


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    old, new = dict(parts(before)), dict(parts(after))
    return [
        {"part": part, "before": old.get(part), "after": new.get(part), "diff": _diff(old.get(part), new.get(part))}
        for part in old | new
        if old.get(part) != new.get(part)
    ]


def parts(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A version's content as named texts."""
    for name, value in content.items():
        if name == "messages" and isinstance(value, list):
            text = "\n".join(f"--- {message['role']} ---\n{message['template'].rstrip()}" for message in value)
            yield prefix.rstrip("."), text
        elif isinstance(value, dict):
            yield from parts(value, prefix if name in ("options", prefix.rstrip(".")) else f"{prefix}{name}.")
        elif value is not None:
            yield prefix.rstrip(".") if f"{name}." == prefix else prefix + name, as_text(value)


def _diff(before: str | None, after: str | None) -> str:
    lines = difflib.unified_diff((before or "").splitlines(), (after or "").splitlines(), lineterm="", n=2)
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))
