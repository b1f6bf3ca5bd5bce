"""What the pages of a run's cases show."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request

from evalstack.core.cases import Fields, as_text, is_blank
from evalstack.core.errors import CaseError, invalid
from evalstack.core.images import names_in
from evalstack.core.messages import ToolCall, messages_to_show
from evalstack.core.overlay import with_output
from evalstack.registry import browsing, cases, results, runs, scores
from evalstack.registry.store import Store
from evalstack.tasks.agents.call_matching import Matching
from evalstack.tasks.agents.trajectories import calls_expected, calls_made
from evalstack.tasks.judging.passages import passages_of
from evalstack.web.dependencies import LARGEST, Count, TheStore
from evalstack.web.rendering import render

router = APIRouter()
PAGE = 50


@router.get("/runs/{run}/cases")
def case_list(store: TheStore, run: str, request: Request, page: Count = 1) -> str:
    query = {name: request.query_params.get(name, "") for name in ("q", "step", "show", "order", "slice")}
    return render("results/cases", **_list_context(store, run, query, max(page, 1)))


@router.get("/runs/{run}/cases/{position}")
def case_page(store: TheStore, run: str, position: Annotated[int, Path(ge=0, le=LARGEST)], trial: Count = 0) -> str:
    return render("results/case", **_case_context(store, run, position, trial))


def _list_context(store: Store, name: str, query: dict[str, str], page: int) -> dict[str, Any]:
    found = runs.find(store, name)
    steps = runs.steps_of(store, found.number)
    metrics = [step for step in steps if step.metric]
    chosen = next((step for step in metrics if str(step.id) == query.get("step")), metrics[0])
    column, _, label = query.get("slice", "").partition("=")
    wanted = browsing.Filter(
        chosen.id,
        query.get("show", ""),
        query.get("order", ""),
        query.get("q", "").strip(),
        (column, label) if column else None,
    )
    calling = [step.id for step in steps if not step.metric]
    slots = browsing.slots(store, found.number, wanted, calling, (page - 1) * PAGE, PAGE + 1)
    slices = (found.report or {}).get("results", [{}])[0].get("slices", [])
    shown = {
        "rows": _rows(store, found, steps, [(row.position, row.trial) for row in slots[:PAGE]]),
        "has_more": len(slots) > PAGE,
    }
    return shown | {"run": found, "metrics": metrics, "chosen": chosen, "query": query, "page": page, "slices": slices}


def _case_context(store: Store, name: str, position: int, trial: int) -> dict[str, Any]:
    found = runs.find(store, name)
    if not (rows := _rows(store, found, runs.steps_of(store, found.number), [(position, trial)])):
        raise invalid(name, "This run has no such case.")
    row = rows[0]
    for side in row["targets"].values():
        claims = [
            claim
            for score in side["scores"]
            if isinstance(score.details, dict)
            for claim in score.details.get("claims", [])
        ]
        side["contexts"] = [list(_marked(passage, claims)) for passage in passages_of(side["fields"].get("contexts"))]
        side["steps"] = _steps(side["fields"])
    shown = {"id", "trial", "input", "output", "reference", "contexts", "messages", "tool_calls", "expected_tool_calls"}
    shown |= {"images"} if names_in(row["case"].get("images")) else set()
    others = {key: value for key, value in row["case"].items() if key not in shown and not is_blank(value)}
    return row | {"run": found, "turns": messages_to_show(row["case"].get("messages")), "others": others}


def _rows(store: Store, found: Any, steps: Sequence[Any], slots: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """Each case with, by target, its fields and scores."""
    positions = [position for position, _ in slots]
    fields = {each.position: each.fields for each in cases.load(store, found.number, positions)}
    outputs = {step.target: results.outputs_in(store, step.id, positions) for step in steps if not step.metric}
    scored = defaultdict(list)
    for score in scores.at(store, [step.id for step in steps], positions):
        scored[score.position, score.trial, score.target].append(score)

    def side(slot: tuple[int, int], target: str) -> dict[str, Any]:
        output = outputs.get(target, {}).get(slot)
        own = fields[slot[0]]
        if target in outputs:
            own = {"output": None} | with_output(own, output.fields if output else {}, slot[1])
        return {"fields": own, "error": output and output.error, "scores": scored[*slot, target]}

    targets = dict.fromkeys(step.target for step in steps)
    return [
        {
            "position": slot[0],
            "trial": slot[1],
            "case": fields[slot[0]],
            "targets": {target: side(slot, target) for target in targets},
        }
        for slot in slots
        if slot[0] in fields
    ]


def _marked(passage: str, claims: list[Any]) -> Iterator[tuple[str, str | None]]:
    """A passage in pieces, each with the verdict that it is the evidence for."""
    verdicts = {
        quote: claim.get("verdict")
        for claim in claims
        if isinstance(claim, dict) and (quote := as_text(claim.get("evidence")).strip())
    }
    pattern = "|".join(map(re.escape, sorted(verdicts, key=len, reverse=True)))
    return ((piece, verdicts.get(piece)) for piece in (re.split(f"({pattern})", passage) if pattern else [passage]))


def _steps(fields: Fields) -> list[dict[str, Any]]:
    """The calls made, each beside the expected call that it is nearest to; then those that were not made."""
    expected, pairs, made = [], [], list[ToolCall]()
    with suppress(CaseError):  # the scores beside them say what is wrong
        made = calls_made(fields)
        expected = calls_expected(fields)
        pairs = Matching().pairs(expected, made)
    partners = {at: (expected[wanted], "as expected" if equal else "other arguments") for wanted, at, equal in pairs}
    unpaired = "extra" if fields.get("expected_tool_calls") is not None else ""
    rows = [
        dict(zip(("expected", "verdict"), partners.get(at, (None, unpaired)), strict=True)) | {"made": call}
        for at, call in enumerate(made)
    ]
    matched = {wanted for wanted, _, _ in pairs}
    return rows + [
        {"made": None, "expected": call, "verdict": "not made"} for at, call in enumerate(expected) if at not in matched
    ]
