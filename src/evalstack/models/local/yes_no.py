"""The embedded judge: a small instruction-tuned model, read by its probabilities of `yes` and `no`."""

import time
from collections.abc import Sequence
from typing import Any

from evalstack.core.results.calls import Call
from evalstack.core.versions import Version
from evalstack.models.catalog import SUGGESTED_MODEL
from evalstack.models.local import loading
from evalstack.models.local.readability import unreadable
from evalstack.models.model import Model

LONGEST_PROMPT = 2048  # tokens: the longest that Flan-T5 was tuned on


def tokenizer_of(model: Model) -> Any:
    """The judge's tokenizer, which loads without its weights."""
    return loading.loaded(model, _tokenizer)


def refusal_of(model: Model, text: str) -> str | None:
    """Why the judge cannot be asked about a text, if it cannot read it.

    Flan-T5's vocabulary tells this for the entailment model too, whose own has letters of scripts that it never learnt.
    """
    if text.isascii() or not (named := unreadable(tokenizer_of(model), text)):
        return None
    return (
        f"The local judge {model.local_name} cannot read {named}. "
        f"Name a `model` that can, such as {SUGGESTED_MODEL} or, on this machine, ollama_chat/qwen3."
    )


def past_limit(tokens: int) -> str | None:
    """Why the judge cannot be asked a prompt of this length, if it is too long."""
    if tokens <= LONGEST_PROMPT:
        return None
    return f"The prompt has {tokens:,} tokens, and the local judge reads {LONGEST_PROMPT:,}."


def ask(model: Model, prompts: Sequence[str]) -> dict[str, Call]:
    """One pass for each distinct prompt. A reply holds `probability`, of yes; one it cannot read gets an error."""
    import torch

    tokenizer, network = loaded(model)
    version, distinct = loading.version(model), list(dict.fromkeys(prompts))
    calls = {text: call_for(version, text) for text in distinct}
    encoded = dict(zip(distinct, tokenizer(distinct, verbose=False)["input_ids"], strict=True)) if distinct else {}
    for text, call in calls.items():
        call.error = past_limit(len(encoded[text])) or refusal_of(model, text)
    fitting = [text for text in distinct if not calls[text].error]
    answers = [[tokenizer.encode(word)[0] for word in spellings] for spellings in (("yes", "Yes"), ("no", "No"))]
    for batch in loading.by_length([len(encoded[text]) for text in fitting]):
        started = time.perf_counter()
        batched = [encoded[fitting[index]] for index in batch]
        padded = tokenizer.pad({"input_ids": batched}, return_tensors="pt").to(network.device)
        first = torch.full((len(batch), 1), network.config.decoder_start_token_id, device=network.device)
        with torch.inference_mode():
            logits = network(**padded, decoder_input_ids=first).logits[:, 0].float()
        shares = logits[:, torch.tensor(answers)].logsumexp(-1).softmax(-1)[:, 0].tolist()
        for index, share in zip(batch, shares, strict=True):
            call = calls[fitting[index]]
            call.reply = {"content": "yes" if share >= 0.5 else "no", "probability": round(share, 4)}
            call.latency_ms = round((time.perf_counter() - started) * 1000 / len(batch), 1)
    return calls


def call_for(version: Version, prompt: str) -> Call:
    """The record of a prompt to a local model. It counts as no attempt: nothing is sent, and nothing is paid."""
    served = f"{version.content['model']}@{version.content['revision'][:8]}"
    return Call(
        version.hash, {"messages": [{"role": "user", "content": prompt}]}, model_served=served, cost_usd=0, attempts=0
    )


def loaded(model: Model) -> tuple[Any, Any]:
    """The judge's tokenizer and network."""
    return tokenizer_of(model), loading.loaded(model, _network)


def _tokenizer(name: str, _precision: str, **source: Any) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name, **source)


def _network(name: str, precision: str, **source: Any) -> Any:
    from transformers import AutoModelForSeq2SeqLM

    network = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=precision, **source)
    return network.to(loading.device()).eval()
