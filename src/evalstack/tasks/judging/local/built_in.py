"""Where the local judge's fitted weights hold: with its own models and its built-in prompts."""

from functools import cache
from pathlib import Path

from evalstack.core.templating.templates import Prompt
from evalstack.models.model import Model

_PROMPTS = Path(__file__).parents[2] / "prompts"


def is_model(model: Model) -> bool:
    """Whether it is `local`, which has a second model beside it. `local/NAME` is that one model alone."""
    return model.model == "local"


def is_prompt(prompt: Prompt, name: str) -> bool:
    """Whether it is the built-in prompt of this name, and no wording of the user's own."""
    return prompt == _prompt(name)


@cache
def _prompt(name: str) -> Prompt:
    return Prompt.parse((_PROMPTS / f"{name}.j2").read_text(encoding="utf-8"), str)
