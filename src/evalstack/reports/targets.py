"""What a report says of the targets themselves."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalstack.core.cases import as_typed
from evalstack.core.errors import listed
from evalstack.core.redaction import names_of_secrets
from evalstack.core.wording import count
from evalstack.models.providers.families import family_of
from evalstack.registry import results, scores
from evalstack.registry.records import (
    StoredStep,
)
from evalstack.registry.store import Store
from evalstack.reports.report import TargetSummary


def target_summary(store: Store, step: StoredStep) -> TargetSummary:
    """Count a target's outputs, and summarise their latency, tokens and cost."""
    tally = dict.fromkeys(("outputs", "errors", "reused", "truncated"), 0)
    amounts: dict[str, list[float]] = {"latency_ms": [], "tokens": [], "cost_usd": []}
    for row in results.every_output(store, step.id):
        fields = row.fields or {}
        tally["errors" if row.status == "error" else "outputs"] += 1
        tally["reused"] += row.computed_in != step.run
        tally["truncated"] += fields.get("truncated") is True
        for name, known in amounts.items():
            if isinstance(amount := as_typed(fields.get(name)), int | float):
                known.append(amount)
    latencies, tokens, costs = amounts.values()
    return TargetSummary(
        target=step.target,
        version=step.label,
        models_served=scores.models_served(store, step),
        median_latency_ms=float(np.median(latencies)) if latencies else None,
        p95_latency_ms=float(np.percentile(latencies, 95)) if latencies else None,
        mean_tokens=float(np.mean(tokens)) if tokens else None,
        mean_cost_usd=float(np.mean(costs)) if costs and len(costs) == tally["outputs"] else None,
        **tally,
    )


def target_notes(store: Store, steps: Sequence[StoredStep], produced: Sequence[TargetSummary]) -> Iterator[str]:
    """Warnings about answers that were cut off or held a secret, and about judges of a target's own family."""
    for summary in produced:
        if summary.truncated:
            answers = count(summary.truncated, "answer")
            yield f"The token limit cut off {answers} of {summary.target}. They are scored as they are."
    yield from _secret_notes(store, steps)
    yield from _same_family_notes(store, steps)


def _secret_notes(store: Store, steps: Sequence[StoredStep]) -> Iterator[str]:
    for step in (step for step in steps if not step.metric):
        if held := list(filter(None, map(names_of_secrets, results.outputs_with_secrets(store, step.id)))):
            names, answers = listed(sorted(set().union(*held))), count(len(held), "answer")
            yield (
                f"A secret ({names}) was in {answers} of {step.target}. "
                "It is scored as it was said, and hidden in the store and from remote judges."
            )


def _same_family_notes(store: Store, steps: Sequence[StoredStep]) -> Iterator[str]:
    """Judges tend to favour the writing of their own family."""

    def families(step: StoredStep) -> set[str]:
        names = (name for served in scores.models_served(store, step) for name in served.split(", "))
        return set(step.settings.families or filter(None, map(family_of, names)))

    targets = {step.settings.name: step for step in steps if step.metric is None and step.model_version}
    for judge in (step for step in steps if step.judge_version):
        for target in (targets[name] for name in judge.settings.after if name in targets):
            for family in sorted(families(judge) & families(target)):
                relation = f"the same model family ({family}) as the target {target.target}"
                yield f"{judge.label} is of {relation}, and may favour it."
