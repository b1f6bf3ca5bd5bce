"""What a report says of the targets themselves."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from evalstack.core.cases import as_list, as_text, as_typed
from evalstack.core.errors import listed
from evalstack.core.results.endings import ENDINGS
from evalstack.core.secrecy.redaction import names_of_secrets
from evalstack.core.wording import count, dollars
from evalstack.models.providers.families import family_of
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep
from evalstack.registry.run_data import results, scores
from evalstack.reports.report import SimulatorSummary, TargetSummary

_AMOUNTS = ("latency_ms", "tokens", "cost_usd", "turns_taken", "tool_errors", "simulator_tokens", "simulator_cost_usd")


def target_summary(store: Store, step: StoredStep) -> TargetSummary:
    """Count a target's outputs, and summarise their latency, tokens and cost."""
    tally = dict.fromkeys(("outputs", "errors", "reused", "truncated"), 0)
    amounts: dict[str, list[float]] = {name: [] for name in _AMOUNTS}
    ended, simulators = Counter[str](), Counter[str]()
    for row in results.every_output(store, step.id):
        fields = row.fields or {}
        tally["errors" if row.status == "error" else "outputs"] += 1
        tally["reused"] += row.computed_in != step.run
        tally["truncated"] += fields.get("truncated") is True
        ended[as_text(fields.get("ended"))] += 1
        simulators.update(map(as_text, as_list(fields.get("simulator_served"))))
        for name, known in amounts.items():
            if isinstance(amount := as_typed(fields.get(name)), int | float) and math.isfinite(amount):
                known.append(amount)

    def mean(name: str, *, of_all: bool = False) -> float | None:
        known = amounts[name]
        return float(np.mean(known)) if known and not (of_all and len(known) < tally["outputs"]) else None

    latencies = amounts["latency_ms"]
    simulator = SimulatorSummary(
        models_served=sorted(simulators),
        mean_tokens=mean("simulator_tokens"),
        mean_cost_usd=mean("simulator_cost_usd", of_all=True),
    )
    return TargetSummary(
        target=step.target,
        version=step.label,
        models_served=scores.models_served(store, step),
        median_latency_ms=float(np.median(latencies)) if latencies else None,
        p95_latency_ms=float(np.percentile(latencies, 95)) if latencies else None,
        mean_tokens=mean("tokens"),
        mean_cost_usd=mean("cost_usd", of_all=True),
        ended={ending: ended[ending] for ending in ENDINGS if ended[ending]},
        mean_turns=mean("turns_taken"),
        tool_errors=round(sum(amounts["tool_errors"])),
        simulator=simulator if simulators or amounts["simulator_tokens"] else None,
        **tally,
    )


def target_notes(store: Store, steps: Sequence[StoredStep], produced: Sequence[TargetSummary]) -> Iterator[str]:
    """How conversations ended, and warnings of answers cut off or with a secret, and of judges of a target's family."""
    for summary in produced:
        if summary.ended:
            yield " ".join(_conversation_sentences(summary))
        if summary.truncated:
            answers = count(summary.truncated, "answer")
            yield f"The token limit cut off {answers} of {summary.target}. They are scored as they are."
    yield from _secret_notes(store, steps)
    yield from _same_family_notes(store, steps)


def _conversation_sentences(summary: TargetSummary) -> Iterator[str]:
    total = sum(summary.ended.values())
    what = count(total, "task") if summary.mean_turns is None else count(total, "conversation")
    turns = "" if summary.mean_turns is None else f", with {summary.mean_turns:.1f} turns on average"
    endings = ", ".join(f"{summary.ended[name]:,} {words}" for name, words in ENDINGS.items() if name in summary.ended)
    yield f"{summary.target} had {what}{turns}: {endings}."
    if summary.tool_errors:
        yield f"{count(summary.tool_errors, 'tool call')} ended in an error."
    if (simulator := summary.simulator) and simulator.mean_tokens is not None:
        cost = "" if simulator.mean_cost_usd is None else f" and {dollars(simulator.mean_cost_usd)}"
        yield f"The simulated user took a further {simulator.mean_tokens:,.0f} tokens{cost} for each."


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
