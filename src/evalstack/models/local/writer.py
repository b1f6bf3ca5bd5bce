"""The embedded model as a target, so that prompts can be compared without a key. It decodes greedily."""

import time

from evalstack.core.errors import CaseError
from evalstack.core.results.calls import Call
from evalstack.models.local import loading, yes_no
from evalstack.models.model import Model

_MOST_TOKENS = 128


def write(model: Model, prompt: str) -> Call:
    """Have the model answer a prompt. Raises CaseError where the prompt is too long."""
    tokenizer, network = yes_no.loaded(model)
    started, version = time.perf_counter(), loading.version(model)
    encoded = tokenizer(prompt, return_tensors="pt", verbose=False).to(network.device)
    if (size := encoded["input_ids"].shape[1]) > yes_no.LONGEST_PROMPT:
        raise CaseError(f"The prompt has {size:,} tokens, and the local model reads {yes_no.LONGEST_PROMPT:,}.")
    tokens = network.generate(**encoded, max_new_tokens=model.output_limit or _MOST_TOKENS, do_sample=False)[0]
    finish = "stop" if tokens[-1] == tokenizer.eos_token_id else "length"
    call = yes_no.call_for(version, prompt)
    call.reply = {"content": tokenizer.decode(tokens, skip_special_tokens=True), "finish_reason": finish}
    call.input_tokens, call.output_tokens = size, len(tokens) - 1
    call.latency_ms = round((time.perf_counter() - started) * 1000, 1)
    return call
