"""Retrieved text, however long: what does not fit a model's window is read in overlapping parts, never cut."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from evalstack.core.cases import as_list, as_text
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.models.gateway import TooLong
from evalstack.models.model import Model
from evalstack.tasks.judging.judge import together

T = TypeVar("T")

_TEXT_KEYS = ("text", "content", "page_content")
_KEYS_OF_A_RESULT = ("text", "documents", "results", "matches", "hits")
_BYTES_PER_TOKEN = 2.5  # fewer than usual, which leaves room for the instructions and the reply
_LONGEST_TITLE = 200  # characters
_OVERLAP = 300  # characters
_SMALLEST = 4 * _OVERLAP


def passages_of(contexts: Any) -> list[str]:
    """The texts of a retriever's documents, which are text or objects that hold it."""
    return [
        as_text(next((item[key] for key in _TEXT_KEYS if key in item), item) if isinstance(item, dict) else item)
        for item in as_list(contexts)
    ]


def separate_passages(contexts: Any) -> list[str]:
    """For counting them. Taken as one passage, a retriever's whole result is relevant once any part of it is."""
    items = _unwrapped(contexts)
    are_pairs = _are_titles_with_texts(items)
    return passages_of([each for item in items for each in (item if _is_batch(item) and not are_pairs else [item])])


def _unwrapped(contexts: Any) -> list[Any]:
    """The items of a result, which may be written as text, or be the only item of a list."""
    parsed = structure(contexts)
    if isinstance(parsed, dict) and parsed and not any(isinstance(parsed.get(key), str) for key in _TEXT_KEYS):
        raise CaseError("`contexts` is an object, whose passages cannot be told apart. Give a list of them.")
    items = as_list(parsed if isinstance(parsed, list) else contexts)
    only = structure(items[0]) if len(items) == 1 else None
    if isinstance(only, dict) and any(isinstance(only.get(key), list) for key in _KEYS_OF_A_RESULT):
        raise CaseError("`contexts` holds a whole result as its only passage. Give the list of its passages.")
    return [[each for each in only if each is not None]] if isinstance(only, list) and any(only) else items


def _are_titles_with_texts(items: list[Any]) -> bool:
    """As opposed to two documents for each of several queries. A title is short, and seldom a sentence."""
    if len(items) < 2 or not all(isinstance(item, list) and len(item) == 2 for item in items):
        return False
    titles = [item[0] for item in items]
    are_short = all(isinstance(title, str) and len(title) <= _LONGEST_TITLE for title in titles)
    return are_short and not all(title.rstrip().endswith((".", "。")) for title in titles)


def _is_batch(item: Any) -> bool:
    """The documents of one query, as vector stores nest them, and not a document with its score."""
    return isinstance(item, list) and any(all(isinstance(each, kind) for each in item) for kind in (str, dict, list))


async def in_windows(model: Model, passages: dict[int, str], ask: Callable[[dict[int, str]], Awaitable[T]]) -> list[T]:
    """Ask about all the numbered passages or, where they do not fit the model's window, about halves of them."""
    size = sum(len(text.encode()) for text in passages.values())
    is_divisible = len(passages) > 1 or sum(map(len, passages.values())) > _SMALLEST
    if not (is_divisible and model.window and size > model.window * _BYTES_PER_TOKEN):
        try:
            return [await ask(passages)]
        except TooLong:
            if not is_divisible:
                raise
    halves = await together(in_windows(model, half, ask) for half in _halves(passages))
    return [answer for half in halves for answer in half]


def _halves(passages: dict[int, str]) -> list[dict[int, str]]:
    items = list(passages.items())
    if len(items) > 1:
        return [dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])]
    number, text = items[0]
    middle = len(text) // 2
    return [{number: text[: middle + _OVERLAP]}, {number: text[middle - _OVERLAP :]}]
