"""The local judge's second model, which tells whether one text follows from another or contradicts it."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from evalstack.core.results.calls import Call
from evalstack.core.versions import Version
from evalstack.models.local import loading, yes_no
from evalstack.models.model import Model

MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_DIGITS = 6


class Pair(NamedTuple):
    """A text that is taken as true, and one that may follow from it."""

    premise: str
    hypothesis: str


def joint_version(judge: Model) -> Version:
    """The version of a judge's model together with this one."""
    beside = {"entailment": loading.version(_declared(judge.precision)).content}
    return Version("model", {**loading.version(judge).content, **beside})


def tokenizer_of(judge: Model) -> Any:
    """This model's tokenizer."""
    return loading.loaded(_declared(judge.precision), _load)[0]


def ask(judge: Model, pairs: Sequence[Pair]) -> dict[Pair, Call]:
    """One pass for each distinct pair. A reply holds the probabilities `entailment`, `neutral` and `contradiction`."""
    import torch

    if not pairs:
        return {}
    tokenizer, network = loading.loaded(_declared(judge.precision), _load)
    served, distinct = loading.version(_declared(judge.precision)), list(dict.fromkeys(pairs))
    calls = {
        pair: yes_no.call_for(served, f"Premise: {pair.premise}\nHypothesis: {pair.hypothesis}") for pair in distinct
    }
    premises, hypotheses = [pair.premise for pair in distinct], [pair.hypothesis for pair in distinct]
    encoded = dict(zip(distinct, tokenizer(premises, hypotheses, verbose=False)["input_ids"], strict=True))
    for pair, call in calls.items():
        call.error = yes_no.past_limit(len(encoded[pair]))
    fitting = [pair for pair in distinct if not calls[pair].error]
    for batch in loading.by_length([len(encoded[pair]) for pair in fitting]):
        started = time.perf_counter()
        padded = tokenizer.pad({"input_ids": [encoded[fitting[index]] for index in batch]}, return_tensors="pt")
        with torch.inference_mode():
            rows = network(**padded.to(network.device)).logits.float().softmax(-1).tolist()
        for index, row in zip(batch, rows, strict=True):
            shares = {network.config.id2label[at]: round(share, _DIGITS) for at, share in enumerate(row)}
            call = calls[fitting[index]]
            call.reply = {"content": max(shares, key=shares.__getitem__), **shares}
            call.latency_ms = round((time.perf_counter() - started) * 1000 / len(batch), 1)
    return calls


@cache
def _declared(precision: str) -> Model:
    return Model.model_validate({"model": MODEL, "precision": precision})


def _load(name: str, precision: str, **source: Any) -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    network = AutoModelForSequenceClassification.from_pretrained(name, dtype=precision, **source)
    return AutoTokenizer.from_pretrained(name, **source), network.to(loading.device()).eval()
