"""The judges, and each one's versions and calibration."""

from typing import Any

from fastapi import APIRouter

from evalstack.core.errors import invalid
from evalstack.labels.in_force import stored_in_force
from evalstack.labels.records import Calibration
from evalstack.registry import versions
from evalstack.registry.store import Store
from evalstack.reports import history
from evalstack.web.dependencies import AnyStore, TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/judges")
def judges(store: AnyStore) -> str:
    return render("rating/judges", judges=history.judge_versions(store) if store else [])


@router.get("/judge")
def judge(store: TheStore, name: str) -> str:
    return render("rating/judge", **judge_context(store, name))


def judge_context(store: Store, name: str) -> dict[str, Any]:
    if not (found := history.judge_versions(store, name)):
        raise invalid(name, "There is no such judge.")
    shown = []
    for version, earlier in zip(found, [found[0], *found], strict=False):
        own = version["judge_version"]
        in_force = stored_in_force(store, own)
        shown.append(
            {
                **version,
                "definition": versions.expanded(store, own),
                "changes": history.differences(store, earlier["judge_version"], own),
                "report": Calibration.model_validate(in_force.report) if in_force else None,
            }
        )
    return {"name": name, "versions": shown[::-1]}
