"""Which column of a file that `init` has never seen is which field."""

import re
from itertools import islice
from pathlib import Path

from evalstack.authoring.profile import LOOKED_AT, is_score_name
from evalstack.core.cases import Fields, as_text, as_typed
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.messages import is_conversation
from evalstack.datasets.columns import plain
from evalstack.datasets.dataset import Dataset
from evalstack.tasks.text.answers import marked_answer

_LIKELY = {  # in this order, so that `expected answer` is taken before `answer`
    "reference": r"gold|expect|correct|truth|true_|ideal|reference|^label$|^solution$|^answers$|answer_?key|^targets?_",
    "output": r"answer|response|reply|predict|output|generat|completion|actual",
    "input": r"question|query|prompt|input|request|message|^text$|^problem$|^instruction$|^sentence$",
    "contexts": r"context|passage|document|source",
}
_NO_TEXT = re.compile(r"_(id|ids|type|time|tokens|length|index|count)$")
_KEY_IN_NAME = re.compile(r"gold|truth|expected")


def guessed_fields(dataset: Dataset, file: Path, given: dict[str, str]) -> dict[str, str]:
    """The columns of the fields that are not read without being named, where exactly one column fits."""
    columns, cases = dataset.columns, [case.fields for case in islice(dataset, LOOKED_AT)]
    free = [name for name in columns.found if name not in columns.mapping.values() and not _is_score(name, cases)]
    guesses: dict[str, str] = {}
    chats = [
        name
        for name in free
        if cases and "context" not in plain(name) and all(is_conversation(structure(case.get(name))) for case in cases)
    ]
    if "messages" not in columns.names and len(chats) == 1:
        guesses["messages"] = chats[0]
    free = [name for name in free if name not in chats and not _NO_TEXT.search(plain(name))]
    for name, pattern in _LIKELY.items():
        fitting = [column for column in free if re.search(pattern, plain(column))]
        if name not in columns.mapping and len(fitting) == 1:
            guesses[name] = fitting[0]
        free = [column for column in free if column not in fitting]

    answer, reference = columns.mapping.get("output", ""), ({**columns.mapping} | guesses).get("reference", "")
    may_be_the_key = plain(answer) == "answer" and given.keys().isdisjoint({"output", "reference"})
    if may_be_the_key and (plain(reference) == "solution" or (not reference and _is_key(cases, file))):
        guesses["reference"] = answer
        if len(replies := [name for name in columns.found if _is_reply(name, cases)]) == 1:
            guesses["output"] = replies[0]
    chat = guesses.get("messages") or columns.mapping.get("messages")
    if chat and "output" not in columns.names and "output" not in guesses:
        guesses |= _last_answer(chat, [case.get(chat) or case.get("messages") for case in cases])
    return guesses


def _is_score(name: str, cases: list[Fields]) -> bool:
    values = (as_typed(case[name]) for case in cases if as_text(case.get(name)))
    return is_score_name(name) and plain(name) != "label" and all(isinstance(each, int | float) for each in values)


def _is_reply(name: str, cases: list[Fields]) -> bool:
    is_named_so = re.search(r"predict|generat|completion|model_(answer|output|response)", plain(name))
    return bool(is_named_so) and not _is_score(name, cases)


def _is_key(cases: list[Fields], file: Path) -> bool:
    """Whether a lone column `answer` holds the right answers, as it does in exams and benchmarks."""
    names = {plain(name) for case in cases for name in case}
    if _KEY_IN_NAME.search(file.stem.lower()) or names & {"choices", "options"} or {"a", "b", "c"} <= names:
        return True
    answers = [case.get("output") for case in cases]
    return all(
        isinstance(each, list) or isinstance(as_typed(each), int | float) or marked_answer(as_text(each))
        for each in answers
    )


def _last_answer(column: str, chats: list[object]) -> dict[str, str]:
    """The output is the last message, where that is always the assistant's text."""
    lasts = [value_at(structure(chat), "[-1]") for chat in chats]
    for role, text in (("role", "content"), ("from", "value")):
        is_answer = (value_at(last, role) in ("assistant", "gpt") and isinstance(last.get(text), str) for last in lasts)
        if all(is_answer):
            return {"output": f"{column}.-1.{text}"}
    return {}
