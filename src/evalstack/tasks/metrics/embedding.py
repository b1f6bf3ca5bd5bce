"""Closeness in meaning."""

from collections.abc import Sequence

from pydantic import Field

from evalstack.core.cases import Fields, as_text, references
from evalstack.core.scores import Score
from evalstack.core.versions import Version
from evalstack.models import local
from evalstack.models.encoders import sentence_model
from evalstack.models.model import ModelOption
from evalstack.tasks.metric import Metric


class Similarity(Metric):
    """The cosine between the embeddings of the output and of its closest reference."""

    name = "similarity"
    layer = "judge"
    floor = -1
    model: ModelOption = Field("sentence-transformers/all-MiniLM-L6-v2", validate_default=True)

    def model_version(self) -> Version:
        return local.version(self.model)

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        pairs = [(as_text(case["output"]), references(case)) for case in cases]
        texts = list(dict.fromkeys(text for output, expected in pairs for text in (output, *expected)))
        vectors = dict(zip(texts, sentence_model(self.model).encode(texts, normalize_embeddings=True), strict=True))
        return [Score(min(1.0, max(float(vectors[o] @ vectors[r]) for r in expected))) for o, expected in pairs]
