"""The case of one trace: what the user asked, what they got, and what the system did on the way."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from evalstack.core.cases import FAILURE, UNRECORDED, as_text, excerpt
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import Message, as_log, is_conversation, read_messages
from evalstack.core.messages.replies import as_reply
from evalstack.core.messages.turns import last_text
from evalstack.core.secrecy.redaction import masked
from evalstack.datasets.readers.traces import conventions
from evalstack.datasets.readers.traces.spans import Span, first_of

_ASIDE = ("tool", "guardrail", "evaluator")  # what is said within these is not said to the user
_NAMED_AS_ASIDE = re.compile(r"guardrail|moderation", re.IGNORECASE)
_WITHOUT_MESSAGES = ("tool", "retriever", "embedding", "reranker")
_FINAL_TOOLS = ("final_answer", "final_output", "final_result")
_QUESTION_KEYS = ("input", "question", "query", "task", "prompt", "message", "user_input")
_ANSWER_KEYS = ("output", "answer", "final_answer", "final_output", "response", "generation", "result")
_SESSION = ("session.id", "gen_ai.conversation.id", "langfuse.session.id", "ai.telemetry.metadata.sessionId")
_MODEL = ("gen_ai.response.model", "llm.model_name", "ai.response.model", "gen_ai.request.model", "ai.model.id")
_REDACTED = "__REDACTED__"  # what OpenInference records in place of hidden content
_NO_CONTENT = "The trace does not hold the answer. Turn on the recording of message content in the instrumentation."

_Call: TypeAlias = dict[str, Any]
_TimedCall: TypeAlias = tuple[float, _Call]

# By which a call in a reply is known to be that of a tool span, the surest first.
_MARKS: tuple[Callable[[_Call], object], ...] = (
    lambda call: call.get("id"),
    lambda call: encode([call["name"], call["arguments"]], canonical=True),
    lambda call: call["name"],
)


@dataclass
class _Node:
    span: Span
    kind: str
    parent: "_Node | None" = None
    depth: int = 0
    is_aside: bool = False
    sent: list[Message] = field(default_factory=list)
    replied: list[Message] = field(default_factory=list)
    requests_within: int = 0  # to a model, outside any aside

    @property
    def is_request(self) -> bool:
        """A span around other requests, such as an agent's, only repeats them."""
        return bool(self.sent or self.replied) and not self.requests_within


def case_of(spans: list[Span]) -> dict[str, Any] | None:
    """The case that a trace's spans make. None where they record nothing to score and no failure.

    Raises UnknownForm.
    """
    nodes = _nodes(spans)
    requests = [node for node in nodes if node.is_request]
    outer = [node for node in requests if not node.is_aside]
    around = sorted((node for node in nodes if _encloses(node, len(outer))), key=lambda node: node.depth)
    tools = [node.span for node in nodes if node.kind == "tool"]
    calls = _calls(tools, requests)

    asked = _up_to_the_users_turn(next((node.sent for node in (*outer, *around) if node.sent), []))
    if asked and asked[0].role != "system":
        asked[:0] = next(filter(None, (conventions.instructions_in(node.span) for node in (*outer[:1], *around))), [])
    question = next(filter(None, map(_question, around)), last_text(asked, "user"))
    said = next((node for node in reversed(outer) if last_text(node.replied, "assistant")), None)
    answers = {node.span.id: _answer(node, question, outer) for node in around}
    failure = _failure(nodes, outer, answers)
    answer = not failure and (
        next(filter(None, answers.values()), None)
        or _final_answer(outer, tools)
        or (said and outer[-1].replied and last_text(said.replied, "assistant"))
    )
    if not (outer or answer or calls or failure):
        return None
    documents = [document for span in spans for document in conventions.documents_in(span)]
    times = [moment for span in spans for moment in (span.start, span.end) if moment]
    # Where the last reply was not recorded, the answer is unknown and not blank.
    is_known = answer != _REDACTED and (answer or failure or (outer and outer[-1].replied))
    optional = {
        "latency_ms": round((max(times) - min(times)) * 1000, 1) if times else None,
        "contexts": [as_text(first_of(document, "content", "text")) for document in documents],
        "retrieved_ids": [document["id"] for document in documents if document.get("id") is not None],
        "session": next(filter(None, (span.get(*_SESSION) for span in spans)), None),
        "model": (said or outer[-1]).span.get(*_MODEL) if outer else None,
        FAILURE: failure,
        UNRECORDED: None if is_known else _NO_CONTENT,
    }
    output = (answer or "") if is_known else None
    given = {"input": question, "output": output, "messages": as_log(asked), "tool_calls": calls}
    return given | {name: value for name, value in optional.items() if value}


def is_bare_failure(case: dict[str, Any]) -> bool:
    """Whether a trace's case has its failure and no content."""
    return FAILURE in case and not (case["input"] or case["messages"] or case["tool_calls"])


def has_model_work(spans: list[Span]) -> bool:
    """Whether any span stands for a model, an agent or a chain."""
    return any(_may_answer(conventions.kind_of(span)) for span in spans)


def _may_answer(kind: str) -> bool:
    return bool(kind) and kind not in (*_ASIDE, *_WITHOUT_MESSAGES)


def _failure(nodes: list[_Node], requests: list[_Node], answers: dict[str, str]) -> str | None:
    """The error of the outermost span that the answer had to pass through, unless the answer is there already.

    A failure beside that way, as of a tool or of an attempt that was repeated, kept nothing from the user.
    """
    roots = [node for node in nodes if node.parent is None]
    last = requests[-1:] or [node for node in nodes if _may_answer(node.kind) and not node.is_aside][-1:]
    way = {node.span.id for node in roots if len(roots) == 1} | answers.keys()
    step = next(iter(last), None)
    while step:
        way.add(step.span.id)
        step = step.parent
    for node in sorted((node for node in nodes if node.span.id in way), key=lambda node: node.depth):
        if answers.get(node.span.id) or (node.is_request and last_text(node.replied, "assistant")):
            return None
        if node.span.error:
            return f"The traced request failed before it answered: {excerpt(masked(node.span.error), 300)}"
    return None


def _nodes(spans: list[Span]) -> list[_Node]:
    """In the order of the spans, each with its place in the tree."""
    nodes = {span.id: _Node(span, conventions.kind_of(span)) for span in spans}
    children: dict[str, list[_Node]] = defaultdict(list)
    for node in nodes.values():
        children[node.span.parent].append(node)
    top_down = [node for node in nodes.values() if node.span.parent not in nodes]
    for node in top_down:  # it grows. Spans whose parents form a ring are never reached, and count as roots
        for child in children[node.span.id]:
            child.parent, child.depth = node, node.depth + 1
            child.is_aside = node.is_aside or node.kind in _ASIDE or bool(_NAMED_AS_ASIDE.search(child.span.name))
            top_down.append(child)
    for node in nodes.values():
        node.is_aside |= node.kind in _ASIDE
        if node.kind not in _WITHOUT_MESSAGES:
            node.sent, node.replied = conventions.sent_in(node.span), conventions.replied_in(node.span)
    for node in reversed(top_down):
        if node.parent:
            node.parent.requests_within += node.requests_within or (node.is_request and not node.is_aside)
    return list(nodes.values())


def _encloses(node: _Node, requests: int) -> bool:
    """Whether it is the root, or stands for it below spans that only carry the request, such as a web server's."""
    if node.is_aside or node.is_request or node.kind in _WITHOUT_MESSAGES:
        return False
    return node.requests_within == requests and (requests > 0 or node.parent is None)


def _up_to_the_users_turn(messages: list[Message]) -> list[Message]:
    return messages[: max((at + 1 for at, message in enumerate(messages) if message.role == "user"), default=0)]


def _question(node: _Node) -> str:
    """Where it is plain text, or holds one: a chain's whole state is no question."""
    given = structure(node.span.get(*conventions.INPUTS))
    if isinstance(given, dict):
        arguments = [*(given.get("args") or ()), *(given.get("kwargs") or {}).values()] if _is_call(given) else None
        values = list(given.values()) if arguments is None else arguments
        given = values[0] if len(values) == 1 else first_of(given, *_QUESTION_KEYS, "messages")
    if is_conversation(given):
        return last_text(read_messages(given), "user")
    return given if isinstance(given, str) else last_text(node.sent, "user")


def _is_call(given: dict[str, Any]) -> bool:
    """A decorated function's arguments."""
    return given.keys() == {"args", "kwargs"} and isinstance(given["args"], list) and isinstance(given["kwargs"], dict)


def _answer(node: _Node, question: str, requests: list[_Node]) -> str:
    output = node.span.get(*conventions.OUTPUTS)
    replied = node.replied or as_reply(output)
    if replied or not isinstance(state := structure(output), dict):
        return last_text(replied[-1:], "assistant") if replied else as_text(output)
    said = [text for request in requests if (text := last_text(request.replied, "assistant"))]
    if state in map(structure, said):  # the model's own structured answer
        return as_text(output)
    if isinstance(text := first_of(state, *_ANSWER_KEYS, *(state if len(state) == 1 else ())), str):
        return text
    if is_conversation(state.get("messages")):
        return last_text(read_messages(state["messages"])[-1:], "assistant")
    held = {value for value in state.values() if isinstance(value, str)}
    is_state = not state or question in held or "messages" in state
    return next((text for text in reversed(said) if text in held), "" if is_state else as_text(output))


def _final_answer(requests: list[_Node], tools: list[Span]) -> str:
    """Some agents end by calling a tool whose argument is the answer."""
    last_start = requests[-1].span.start if requests else 0
    ending = [conventions.call_in(span) for span in tools if span.start >= last_start]
    ending = ending or [call for _, call in _calls_in_replies(requests[-1:])]
    if not ending or not _is_final(ending[-1]) or "error" in ending[-1]:
        return ""
    arguments = ending[-1]["arguments"]
    if isinstance(arguments, dict) and _is_call(wrapped := {key: arguments.get(key) for key in ("args", "kwargs")}):
        arguments = dict(enumerate(wrapped["args"] or ())) | (wrapped["kwargs"] or {})
    is_one = isinstance(arguments, dict) and len(arguments) == 1
    return as_text(next(iter(arguments.values())) if is_one else arguments or ending[-1].get("result"))


def _calls(tools: list[Span], requests: list[_Node]) -> list[_Call]:
    """Those of the tool spans and, by their time, those that have no span, such as a search that the provider ran."""
    run = [(span.start, conventions.call_in(span)) for span in tools]
    spans = [call | {"id": conventions.call_id_in(span)} for span, (_, call) in zip(tools, run, strict=True)]
    asked = [(moment, call) for moment, call in _calls_in_replies(requests) if not tools or not _is_final(call)]
    for mark in _MARKS:
        spans, asked = _unpaired(spans, asked, mark)
    return [call for _, call in sorted([*run, *asked], key=lambda timed: timed[0])]


def _unpaired(
    spans: list[_Call], asked: list[_TimedCall], mark: Callable[[_Call], object]
) -> tuple[list[_Call], list[_TimedCall]]:
    """Both lists, without the pairs that have the same mark."""
    waiting: dict[object, list[_Call]] = defaultdict(list)
    for call in spans:
        waiting[mark(call)].append(call)
    left = []
    for moment, call in asked:
        if (own := mark(call)) and waiting[own]:
            waiting[own].pop()
        else:
            left.append((moment, call))
    return [call for calls in waiting.values() for call in calls], left


def _is_final(call: _Call) -> bool:
    return call["name"] in _FINAL_TOOLS


def _calls_in_replies(requests: list[_Node]) -> list[_TimedCall]:
    """Never those of the history, which each later request repeats. A result is in the next request."""
    calls = []
    for at, request in enumerate(requests):
        later = [*(message for following in requests[at + 1 : at + 2] for message in following.sent), *request.replied]
        results = {(each.answers.id, each.answers.name): each for each in later if each.answers}
        for call in (call for message in request.replied for call in message.calls):
            result = results.get((call.id, call.name))
            outcome = {"error" if result and result.failed else "result": result and result.text}
            made = ({"id": call.id} if call.id else {}) | {"name": call.name, "arguments": call.arguments}
            calls.append((request.span.start, made | outcome))
    return calls
