"""Replies and specs for conversations and agents."""

import json

from support.provider import Completion

SHOP = '''
    def cancel_order(id: str, state):
        """Cancel an open order."""
        if state[id] != "open":
            raise ValueError("It is not open.")
        state[id] = "cancelled"
        return "done"
'''
CANCEL = {"python": "shop.cancel_order"}
ORDER = {"input": "Cancel A17.", "state": {"A17": "open"}, "expected_state": {"A17": "cancelled"}}


def calling(*calls):
    """A reply with these calls, each a name and its arguments: an object, or raw text."""
    made = [
        {"id": f"own-{at}", "type": "function", "function": {"name": name, "arguments": text}}
        for at, (name, arguments) in enumerate(calls)
        for text in [arguments if isinstance(arguments, str) else json.dumps(arguments)]
    ]
    return Completion(None, "tool_calls", {"tool_calls": made})


def calling_once(*calls):
    """A model that makes these calls, and then repeats their results."""

    def answer(request):
        results = [each["content"] for each in request.body["messages"] if each["role"] == "tool"]
        return " | ".join(results) if results else calling(*calls)

    return answer


def says(message, done=False, **more):
    return json.dumps({"message": message, "done": done, **more})


def with_bot(provider, **target):
    """The sections of a spec whose target is a model."""
    models = {name: provider.model(f"openai/{name}") for name in ("bot", "customer", "grader")}
    return {"models": models, "judge_model": "grader", "targets": {"bot": {"model": "bot", **target}}}


def produced(ws, metric, case="a"):
    return ws.audit(metric, case)["produced"]["fields"]
