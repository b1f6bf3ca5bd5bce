"""Where the question ends and the answer starts in a logged conversation."""

from collections.abc import Iterable, Sequence
from typing import Any

from evalstack.core.cases import Fields, as_text
from evalstack.core.messages.model import Message
from evalstack.core.messages.reading import items_of, messages_to_show, read_messages, read_numbered_item


def up_to_last_user_turn(log: Any) -> list[Any]:
    """The log's own items, without the answer that was recorded or the calls that led to it."""
    items = items_of(log)
    for index in reversed(range(len(items))):
        if read_numbered_item(items, index).is_users_turn:
            return items[: index + 1]
    return [item for index, item in enumerate(items) if read_numbered_item(items, index).role == "system"]


def before_closing_words(log: Any, question: str, answer: str) -> Any:
    """A log that goes on past its last answer, as with the user's thanks, up to the turn that this answers."""
    messages = read_messages(log)
    is_closed = messages and messages[-1].role == "user" and _spaced(messages[-1].text) != _spaced(question)
    if not (is_closed and answer.strip() and _spaced(last_text(messages, "assistant")) == _spaced(answer)):
        return log
    answers = sum(message.role == "assistant" for message in messages)
    while sum(message.role == "assistant" for message in read_messages(log)) == answers:
        log = up_to_last_user_turn(items_of(log)[:-1])
    return log


def question_of(case: Fields) -> str:
    """What the system was asked: the case's `input`, or else the user's last message. Blank where it has neither."""
    return as_text(case.get("input")).strip() or last_text(messages_to_show(case.get("messages")), "user").strip()


def since_question(messages: Sequence[Message], question: str) -> Sequence[Message]:
    """What follows the user's last message with this question. All the messages, where none has it."""
    asked = {at: _spaced(message.text) for at, message in enumerate(messages) if message.role == "user"}
    wanted = _spaced(question)
    equal = [at for at, text in asked.items() if wanted and text == wanted]
    within = [at for at, text in asked.items() if wanted and wanted in text]  # as in a prompt around it
    return messages[max(equal or within[:1], default=-1) + 1 :]


def is_history(messages: Sequence[Message], question: str, answers: Iterable[str] = ()) -> bool:
    """Whether `messages` ends before the question, so that its last answer is to an earlier one."""
    asked = [_spaced(message.text) for message in messages if message.role == "user"]
    if not (question := _spaced(question)) or not asked or question in asked or question in asked[-1]:
        return False
    last = messages[-1]
    return last.role == "assistant" and not last.calls and _spaced(last.text) not in map(_spaced, answers)


def awaits_answer(messages: Sequence[Message], case: Fields) -> bool:
    """Whether `messages` only leads up to the case's answer, and holds no part of it."""
    if not last_answered_turn(messages):
        return True
    if case.get("output") is None:
        return False
    question, answer, last = _spaced(as_text(case.get("input"))), as_text(case["output"]), messages[-1]
    if last.role != "user":
        return is_history(messages, question, [answer])
    is_question = bool(question) and question in _spaced(last.text)  # or else it may be the user's closing words
    return is_question or _spaced(answer) != _spaced(last_text(messages, "assistant"))


def last_answered_turn(messages: Sequence[Message]) -> range:
    """The places of the system's last answer, with the calls and the results that led to it."""
    end = max((at + 1 for at, message in enumerate(messages) if message.role in ("assistant", "tool")), default=0)
    return range(max((at + 1 for at in range(end) if messages[at].role == "user"), default=0), end)


def before_answer(log: Any, question: str, answers: Iterable[str] = ()) -> tuple[list[Message], list[Message]]:
    """All the messages before the answer, and those of them that the question leaves out. A single turn has none."""
    if is_history(messages := read_messages(log), question, answers):
        return messages, messages
    messages = read_messages(up_to_last_user_turn(log))
    if question.strip() and sum(message.role != "system" for message in messages) < 2:
        return messages, []
    ends_with_question = messages and question.strip() and _spaced(messages[-1].text) == _spaced(question)
    return messages, messages[:-1] if ends_with_question else messages


def without_last_answer(messages: list[Message], answer: str) -> list[Message]:
    """A log may end with the very answer that is also the case's output."""
    last = messages[-1] if answer and messages else None
    is_repeated = last and (last.role, last.text, last.calls, last.images) == ("assistant", answer, (), [])
    return messages[:-1] if is_repeated else messages


def last_text(messages: Sequence[Message], role: str) -> str:
    """The last text that this role wrote, or blank text where it wrote none."""
    return next((message.text for message in reversed(messages) if message.role == role and message.text), "")


def _spaced(text: str) -> str:
    return " ".join(text.split())
