"""Sentence embeddings from a local model."""

from functools import cache
from typing import Any

from evalstack.models import local
from evalstack.models.model import Model


def sentence_model(model: Model) -> Any:
    with local.loading(model) as source:
        return _load(model.model, model.precision, **source)


@cache
def _load(name: str, precision: str, **source: Any) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device=local.device(), model_kwargs={"dtype": precision}, **source)
