"""A case, and how its values are read."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from evalstack.core.errors import Skip
from evalstack.core.json_values.jsontext import dumps, without_surrogates

Fields: TypeAlias = Mapping[str, Any]

RECORDED = "recorded"  # the target of a spec that scores the data's own outputs
FIELDS = (
    "id",
    "input",
    "output",
    "reference",
    "contexts",
    "messages",
    "images",
    "tool_calls",
    "expected_tool_calls",
    "retrieved_ids",
    "relevance",
    "trial",
)
FAULT = "#fault"  # the only field of a row that could not be read
FAILURE = "#failure"  # why the recorded system gave no answer. Its question can still be put to a target
UNRECORDED = "#unrecorded"  # why the recorded answer is unknown. The calls that led to it can still be scored
HELD_ERROR = "#held_error"  # what the object that should hold the answer says instead, as an `error` column would
SAID_BESIDE_CALLS = "#said_beside_calls"  # texts of a log that stood as the output, which a ban reads too
MEASURED = ("latency_ms", "first_token_ms", "cost_usd", "tokens")
WHY_NO_ANSWER = (FAILURE, UNRECORDED, HELD_ERROR)
OUTPUT_SIDE = frozenset({"output", "contexts", "messages", "tool_calls", "retrieved_ids", *WHY_NO_ANSWER, *MEASURED})

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_BOOLEANS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_BOOLEANS_OF_POSTGRES = {"t": True, "f": False}  # only in small letters, since `F` is a grade


class Case(NamedTuple):
    """One thing to be scored: a row of the data, in one trial."""

    position: int  # its place in the run
    id: str
    trial: int
    fields: Fields


def has_content(case: Fields) -> bool:
    """False for a stored case whose text was pruned or erased. It must never be scored as if it were blank."""
    return bool(case.keys() - {"id", "trial"})


class SpelledNumber:
    """A number that was typed as `00420` or `1.10`. Read as text, it is what was typed."""

    text: str


class _SpelledInt(SpelledNumber, int): ...


class _SpelledFloat(SpelledNumber, float): ...


def spelled(number: float, text: str) -> SpelledNumber:
    """A number that remembers the text it was typed as."""
    value = _SpelledInt(number) if isinstance(number, int) else _SpelledFloat(number)
    value.text = text
    return value


def spelled_out(value: Any) -> Any:
    """A value, or the items of a list, with spelled numbers as their text."""
    if isinstance(value, list):
        return [item.text if isinstance(item, SpelledNumber) else item for item in value]
    return value.text if isinstance(value, SpelledNumber) else value


def as_text(value: Any) -> str:
    """Text as it is, nothing as blank text, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return value.text if isinstance(value, SpelledNumber) else dumps(value)


def as_label(value: Any) -> str:
    """A value as the text of an id, a cluster or a slice."""
    whole = isinstance(value, float) and value.is_integer()  # a data frame saves 7 as 7.0 once a cell is empty
    return without_surrogates(as_text(int(value) if whole else value)).strip().replace("\0", "\ufffd")


def as_list(value: Any) -> list[Any]:
    """A list as it is, a blank as an empty list, and any other value as a list of one."""
    if is_blank(value):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def is_blank(value: Any) -> bool:
    """Whether a value is None, or text of nothing but white space."""
    return value is None or (isinstance(value, str) and not value.strip())


def as_typed(value: Any) -> Any:
    """The number or boolean that a cell's text spells; any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if len(text) < 100 and _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _BOOLEANS_OF_POSTGRES.get(text, _BOOLEANS.get(text.lower(), value))


def references(case: Fields) -> list[str]:
    """Every accepted answer to a case."""
    if isinstance(only := case.get("reference"), str) and only.strip():
        return [only]
    texts = [as_text(reference) for reference in as_list(case.get("reference")) if not is_blank(reference)]
    if not texts:
        raise Skip("The case has no reference.")
    return texts


def single_spaced(text: str) -> str:
    """The words of a text, with one space between them."""
    is_so_already = text.isprintable() and "  " not in text  # no white space but the space is printable
    return text.strip() if is_so_already else " ".join(text.split())


def excerpt(text: str, length: int = 80) -> str:
    """The start of a text, on one line."""
    line = single_spaced(text[: 4 * length])
    return line if len(line) <= length and len(text) <= 4 * length else f"{line[: length - 1]}…"
