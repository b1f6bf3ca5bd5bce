"""Lists and objects that were saved as text, by JSON, Python or NumPy."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from evalstack.core.json_values.json_paths import within_depth
from evalstack.core.json_values.jsontext import encode
from evalstack.core.limits import NESTING

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_NUMPY_STRINGS = re.compile(rf"\[\s*(?:{_STRING})(?:\s+(?:{_STRING}))++\s*\]")


def structure(value: Any) -> Any:
    """The list or object that a text spells; any other value is returned as it is."""
    text = value.strip() if isinstance(value, str) else ""
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text, strict=False)
        return within_depth(parsed) if text.count("[") + text.count("{") > NESTING else parsed
    if _NUMPY_STRINGS.fullmatch(text):  # it prints no commas, and Python would join the strings into one
        text = f"[{','.join(re.findall(_STRING, text))}]"
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        if isinstance(parsed := ast.literal_eval(text), list | dict):
            return json.loads(encode(within_depth(parsed)))  # tuples and sets become lists
    return value


def items(value: Any) -> list[Any]:
    """A list, from a list or from text such as `a, b`."""
    if isinstance(value := structure(value), str):
        return [item for part in re.split(r"[,;|\n]", value) if (item := part.strip())]
    return value if isinstance(value, list) else [] if value is None else [value]
