"""Warns of models that their providers are about to stop serving, by LiteLLM's list."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from evalstack.authoring.advice import Advice
from evalstack.models import catalog
from evalstack.models.model import Model

_NOTICE = timedelta(days=365)  # some providers name a last day for every model, years ahead


def retirement_advice(models: Iterable[Model], today: date) -> Iterator[Advice]:
    """Advice for each model that retires within a year, or has retired."""
    for name in sorted({model.model for model in models}):
        if (retirement := catalog.retirement(name)) and retirement.day <= today + _NOTICE:
            tense = "is" if retirement.day >= today else "was"
            successor = f", such as {retirement.successor}" if retirement.successor else ""
            yield Advice(
                "retirement",
                f"{name} {tense} listed to retire on {retirement.day}. Move to another model{successor}. "
                "Its scores will differ, so renew baselines and calibrations.",
            )
