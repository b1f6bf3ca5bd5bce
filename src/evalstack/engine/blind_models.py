"""No call is paid for where a model would be sent images that it cannot see."""

from evalstack.core.disk.files import shown
from evalstack.core.errors import InvalidInput, Problem
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.models.model import Model
from evalstack.models.vision import can_see
from evalstack.tasks.judging.judge import Judge
from evalstack.tasks.targets.base import Target
from evalstack.tasks.targets.model import ModelTarget


def refuse_blind_models(plan: Plan) -> None:
    """Raise InvalidInput for each step that would show images to a model without vision."""
    holding = plan.stack.dataset.images.fields
    problems = [
        Problem(
            shown(plan.stack.path), f"`{step.version_name}` would show images to {_blind(model)}.", _fix(step, model)
        )
        for step in plan.steps
        if any(source.kind == "field" and source.name in holding for source in step.inputs.values())
        for model in _shown_images(step)
        if not can_see(model)
    ]
    if problems:
        raise InvalidInput(*problems)


def _shown_images(step: Step) -> list[Model]:
    work: object = step.work.system if isinstance(step.work, Target) else step.work
    if isinstance(work, Judge):
        return (work.remote_models() or [work.model]) if work.is_shown_images else []
    return [work.model] if isinstance(work, ModelTarget) else []


def _blind(model: Model) -> str:
    return "the local model, which reads only text" if model.is_local_judge else f"{model.model}, which cannot see them"


def _fix(step: Step, model: Model) -> str:
    without = ", or set `text_only: true` on the metric" if isinstance(step.work, Judge) else ""
    overrule = "" if model.is_local_judge else " If LiteLLM's list is wrong, set `vision: true` on the model."
    return f"Name a model with vision{without}.{overrule}"
