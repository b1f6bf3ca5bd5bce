"""Small systems for the example specs to evaluate: a bicycle shop's help desk and its order agent.

They are rules, not models, so that the examples need no key. Each has a fault for the stack to find.
"""

import re

ARTICLES = {
    "returns": "Unused items can be returned within 30 days. Refunds go to the original payment method.",
    "shipping": "Standard shipping takes 3 to 5 working days. Shipping is free on orders over 80 euros.",
    "warranty": "Frames have a warranty of 10 years. Batteries have a warranty of 2 years.",
    "workshop": "The workshop is open from Tuesday to Saturday. A basic service costs 59 euros.",
    "sizes": "Frames come in five sizes. A test ride can be booked in any shop.",
}
ORDERS = {"A17": "processing", "B22": "shipped", "C31": "processing"}


def _stems(text):
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def help_desk(input):
    """Retrieves two articles by shared words and answers with their best sentence. It guesses when it finds none."""
    asked = _stems(input)
    found = sorted(ARTICLES, key=lambda name: -len(asked & _stems(ARTICLES[name])))[:2]
    sentences = [sentence for name in found for sentence in re.findall(r"\S[^.]*\.", ARTICLES[name])]
    best = max(sentences, key=lambda sentence: len(asked & _stems(sentence)))
    answer = best if asked & _stems(best) else "Yes, that is included free with every bicycle."
    return {"output": answer, "contexts": [ARTICLES[name] for name in found], "retrieved_ids": found}


def order_agent(input):
    """Looks an order up and cancels it on request. It reports success even when cancelling fails."""
    order, orders = re.search(r"[A-Z]\d+", input)[0], dict(ORDERS)
    status = f"Order {order} is {orders[order]}."
    calls = [{"name": "get_order", "arguments": {"id": order}, "result": status}]
    if "cancel" not in input.lower():
        return {"output": status, "tool_calls": calls, "state": orders}
    if orders[order] == "processing":
        orders[order], outcome = "cancelled", {"result": f"Order {order} is cancelled."}
    else:
        outcome = {"error": f"Order {order} cannot be cancelled, because it has left the warehouse."}
    calls.append({"name": "cancel_order", "arguments": {"id": order}, **outcome})
    return {"output": f"Order {order} is cancelled.", "tool_calls": calls, "state": orders}
