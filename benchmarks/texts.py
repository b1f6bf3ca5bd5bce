"""Seeded, generated text with a natural spread of words. A tag such as `row-000042` makes each case distinct."""

import json
import random
from itertools import accumulate, product

SYLLABLES = ["ba", "den", "ko", "lir", "mu", "nas", "po", "qui", "ren", "sa", "tel", "vo", "wen", "xa", "yor", "zi"]
WORDS = ["".join(parts) for length in (1, 2, 3) for parts in product(SYLLABLES, repeat=length)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
ENTITY_FIELDS = {"output": "found", "reference": "marked"}
CYRILLIC = str.maketrans("abdeiklmnopqrstuvwxyz", "абдеиклмнопчрстувшхыз")


def sentence(rng, words=15):
    return " ".join(rng.choices(WORDS, cum_weights=ZIPF, k=words)).capitalize() + "."


def summaries(count, words=60, seed=0, script=None):
    """An output shares about half of its reference's words. Every tenth is identical."""
    rng = random.Random(seed)
    for number in range(count):
        tag, reference = f"row-{number:06d}", " ".join(sentence(rng) for _ in range(max(1, words // 15)))
        others = iter(rng.choices(WORDS, cum_weights=ZIPF, k=words + 15))
        output = " ".join(
            word if number % 10 == 0 or rng.random() < 0.55 else next(others) for word in reference.split()
        )
        texts = {"output": output, "reference": reference}
        yield {"id": tag, "input": "Summarise the article."} | {
            k: f"{tag} {v.translate(script or {})}" for k, v in texts.items()
        }


def answers(count, seed=0):
    """Three contexts of four sentences, and an answer of four claims of which the last is unsupported."""
    rng = random.Random(seed)
    for number in range(count):
        tag = f"row-{number:06d}"
        facts = [f"{sentence(rng, 24)[:-1]} ({tag})." for _ in range(13)]
        contexts = [" ".join(facts[start : start + 4]) for start in (0, 4, 8)]
        yield {"id": tag, "input": "What happened?", "output": " ".join(facts[::4]), "contexts": contexts}


def trajectories(count, seed=0):
    """About 18 kB each, with six tool calls."""
    rng = random.Random(seed)
    prose = [" ".join(sentence(rng) for _ in range(8)) for _ in range(500)]
    for number in range(count):
        messages, calls = [{"role": "system", "content": " ".join(prose[:8])}], []
        for step in range(6):
            arguments = {"user": f"u{number}", "items": [{"code": rng.choice(WORDS), "count": step}]}
            calls.append({"name": f"tool_{step % 4}", "arguments": arguments})
            sent = {
                "id": f"call_{step}",
                "type": "function",
                "function": calls[-1] | {"arguments": json.dumps(arguments)},
            }
            messages += [
                {"role": "user", "content": rng.choice(prose)[:300]},
                {"role": "assistant", "content": None, "tool_calls": [sent]},
                {"role": "tool", "tool_call_id": sent["id"], "content": rng.choice(prose)},
                {"role": "assistant", "content": rng.choice(prose)},
            ]
        yield {"id": number, "messages": messages, "expected_tool_calls": rng.sample(calls, 3), "reward": number % 2}


def records(count, seed=0):
    """Invoices as JSON, of which a quarter have a wrong total."""
    rng = random.Random(seed)
    for number in range(count):
        items = [{"name": sentence(rng, 3), "price": rng.randrange(100)} for _ in range(5)]
        invoice = {"customer": {"name": rng.choice(WORDS), "number": number}, "items": items, "total": number}
        yield {
            "id": number,
            "reference": invoice,
            "output": json.dumps(invoice | {"total": number + (number % 4 == 0)}),
        }


def labelled(count, seed=0):
    """One of 50 classes, a ranking of 20 documents, and five entities."""
    rng = random.Random(seed)
    for number in range(count):
        label, entities = rng.choice(WORDS[:50]), [[word, word[:2]] for word in rng.sample(WORDS, 6)]
        yield {
            "id": number,
            "reference": label,
            "output": label if number % 4 else rng.choice(WORDS[:50]),
            "retrieved_ids": rng.sample(WORDS[:100], 20),
            "relevance": rng.sample(WORDS[:100], 5),
            "marked": entities[:5],
            "found": entities[1:],
        }


def document(paragraphs, seed=0):
    """Markdown, of about 700 characters a paragraph."""
    rng = random.Random(seed)
    sections = (f"## {sentence(rng, 3)}\n\n{' '.join(sentence(rng) for _ in range(8))}" for _ in range(paragraphs))
    return "\n\n".join(sections)


def chats(count, turns, seed=0):
    """Logged conversations."""
    rng = random.Random(seed)
    for number in range(count):
        roles = ["user", "assistant"] * turns
        yield {"id": number, "messages": [{"role": role, "content": sentence(rng, 30)} for role in roles]}


def spans(traces, steps, seed=0):
    """An agent's traces by OpenInference's conventions. Each step is a request and a tool's call."""
    rng = random.Random(seed)
    for trace in range(traces):
        asked = {"input.value": sentence(rng), "output.value": sentence(rng)}
        within = [("AGENT", asked)]
        for step in range(steps):
            messages = {"llm.input_messages.0.message.role": "user", "llm.output_messages.0.message.role": "assistant"}
            messages["llm.input_messages.0.message.content"] = asked["input.value"]
            messages["llm.output_messages.0.message.content"] = sentence(rng)
            call = {"tool.name": "search", "input.value": json.dumps({"page": step}), "output.value": sentence(rng)}
            within += [("LLM", messages), ("TOOL", call)]
        for number, (kind, attributes) in enumerate(within, 1):
            yield {
                "traceId": f"{trace + 1:032x}",
                "spanId": f"{number:016x}",
                "parentSpanId": f"{1:016x}" if number > 1 else "",
                "name": kind.lower(),
                "startTimeUnixNano": str((1_800_000_000 + number) * 10**9),
                "endTimeUnixNano": str((1_800_000_001 + number) * 10**9),
                "attributes": {"openinference.span.kind": kind, **attributes},
            }
