"""Fields that are lists or objects, however a file has saved them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalstack.core.cases import as_text, excerpt, is_blank
from evalstack.core.errors import invalid
from evalstack.core.json_values.cells import items, structure
from evalstack.core.messages import Image, UnknownForm, is_conversation, read_messages
from evalstack.core.messages.keys import plain_keys
from evalstack.core.messages.made_calls import with_logged_calls
from evalstack.core.messages.media import media_in
from evalstack.core.messages.reading import items_of
from evalstack.core.messages.turns import is_history
from evalstack.core.messages.wrappers import wrapped_items
from evalstack.core.overlay import lists_no_calls
from evalstack.datasets.rows import Row

_STRUCTURED = frozenset({"contexts", "messages", "tool_calls", "expected_tool_calls", "retrieved_ids", "relevance"})


def read_shapes(case: dict[str, Any], row: Row, columns: Mapping[str, str]) -> tuple[str, ...]:
    """Turn the text of lists and conversations into their values, in `case` itself. Returns the fields that it adds."""
    for field in _STRUCTURED.intersection(case):
        if isinstance(case[field], str):
            case[field] = _structured(field, case[field], row, columns.get(field, field))
    for field in ("output", "reference") if row.is_text else ():
        if wrapped_items(parsed := structure(case.get(field))) is not None:
            case[field] = parsed
    if row.is_text and "reference" in case:
        case["reference"] = _references(case["reference"], case.get("output"))
    given = structure(case.get("input")) if row.is_text else case.get("input")
    if isinstance(given, list) and any(
        "type" in plain_keys(part) and isinstance(media_in(part), Image) for part in given
    ):
        given = [{"role": "user", "content": given}]  # the parts of one message
    if not is_conversation(given):
        return ()
    try:
        messages = read_messages(given)
    except UnknownForm as error:
        raise invalid(row.where, f"`{columns.get('input', 'input')}` holds a conversation. {error}") from None
    case["input"] = next((message.text for message in reversed(messages) if message.role == "user"), "")
    case.setdefault("messages", items_of(given))
    return ("messages",)


def uncover_calls(case: dict[str, Any]) -> None:
    """Let `tool_calls` hide no call in `messages`, but for those that only lead up to the question."""
    if not case.get("messages"):
        return
    if not lists_no_calls(case):
        case.update(with_logged_calls(case, case, is_recorded=True))
        return
    with suppress(UnknownForm):  # which a metric of calls will then raise
        messages, question = read_messages(case["messages"]), as_text(case.get("input"))
        if not any(message.calls for message in messages):
            return
        ends_with_question = messages[-1].role == "user" and messages[-1].text.strip() == question.strip()
        has_answer = not is_blank(case.get("output"))  # without one, the log's last answer is this case's
        if ends_with_question or (has_answer and is_history(messages, question, [as_text(case["output"])])):
            return
    case["tool_calls"] = None


def _structured(field: str, text: str, row: Row, column: str) -> Any:
    if is_blank(text):
        return None
    if not isinstance(parsed := structure(text), str):
        return parsed
    if field == "contexts" and not text.lstrip().startswith(("['", '["', "[{")):
        return text.split("|") if column == "retrieval_context" else [text]  # DeepEval joins its lists so
    if field == "messages" or text.lstrip().startswith(("[", "{")):
        what = f"`{column}` should hold a list or an object, but `{excerpt(text, 40)}` is not one."
        raise invalid(row.where, what, "Save it as JSON, and check that the cell was not cut short.")
    listed = items(text)
    is_spaced = len(listed) == 1 and all(any(map(str.isdigit, word)) for word in text.split())  # not `Apollo 11`
    return text.split() if is_spaced and ":" not in text else listed


def _references(cell: Any, output: Any) -> Any:
    """A list of texts is several references, unless the answer is such a list itself."""
    parsed = structure(cell)
    is_several = isinstance(parsed, list) and all(isinstance(item, str) for item in parsed)
    return parsed if is_several and not isinstance(structure(output), list) else cell
