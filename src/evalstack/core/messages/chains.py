"""A chain's whole result, in which the answer stands beside the question or the passages that it was made from."""

import re
from typing import Any

from evalstack.core.cases import Fields
from evalstack.core.messages.failures import NAMES_OF_AN_ANSWER
from evalstack.core.messages.keys import snake_case

_OF_PASSAGES = re.compile(r"context|doc(ument)?s?\b|passage|chunk|(?<!re)source|retriev|snippet")
_OF_A_CITATION = ("title", "name", "filename", "url", "uri", "path", "section", "author", "id")
_WORDS_OF_PROSE = 3  # fewer are an id, an address or a label, as in an answer's own citations


def answer_beside_its_material(output: dict[str, Any], case: Fields) -> tuple[str, str] | None:
    """The key of the answer, and that of other text whose words would count as the answer's."""
    answer = next((key for key in output if _last_word(key) in NAMES_OF_AN_ANSWER), None)
    if answer is None:
        return None
    for key, value in output.items():
        is_material = value == case.get("input") or _OF_PASSAGES.search(snake_case(str(key)))
        if key != answer and is_material and _holds_prose(value):
            return answer, key
    return None


def _last_word(key: object) -> str:
    return snake_case(str(key)).rpartition("_")[2]


def _holds_prose(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_holds_prose(value[key]) for key in value if _last_word(key) not in _OF_A_CITATION)
    if isinstance(value, list):
        return any(map(_holds_prose, value))
    return isinstance(value, str) and len(value.split(maxsplit=_WORDS_OF_PROSE)) >= _WORDS_OF_PROSE
