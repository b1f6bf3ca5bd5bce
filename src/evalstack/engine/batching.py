"""Which steps of a plan wait for providers' batches, and what cannot be done that way."""

from evalstack.core.disk.files import shown
from evalstack.core.errors import InvalidInput, Problem
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.models.model import Model
from evalstack.tasks.targets.base import Target


def batched_models(step: Step, by_default: bool) -> list[Model]:
    """The models that a step calls in batches. `by_default` is `--batch`.

    Embeddings stay live: they are cheap, and many texts share a request already.
    """
    return [model for model in step.models if model.is_batched(by_default)] if _chats(step) else []


def refuse_unbatchable(plan: Plan, by_default: bool, *, stop_early: bool = False) -> None:
    """Raise InvalidInput for each model, metric and option of a plan that cannot go with batches."""
    where, batched = shown(plan.stack.path), {step.name: batched_models(step, by_default) for step in plan.steps}
    problems = [
        Problem(where, reason, "Give it `batch: false` to call it live.")
        for models in batched.values()
        for model in models
        if (reason := model.why_not_batched())
    ]
    for step in plan.steps:
        if not _chats(step) and any(model.batch for model in step.models):
            problems.append(Problem(where, f"`{step.name}` embeds, which is never batched.", "Remove `batch: true`."))
        if _reads_latency(step) and batched.get(step.outputs.get(step.target, "")):
            what = f"`{step.name}` needs the latency of `{step.target}`, and a request in a batch has none."
            problems.append(Problem(where, what, "Give that target's model `batch: false`."))
    if stop_early and any(batched.values()):
        what = "A batch is paid for before any of it is judged, so stopping early would save nothing."
        problems.append(Problem("--stop-early", what, "Use one or the other."))
    if problems:
        raise InvalidInput(*problems)


def _chats(step: Step) -> bool:
    return isinstance(step.work, Target) or step.work.lineage.judge is not None


def _reads_latency(step: Step) -> bool:
    return any(source.name == "latency_ms" for source in (*step.inputs.values(), *step.condition.values()))
