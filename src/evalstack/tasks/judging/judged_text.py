"""The text that a judge was shown, as a source of quotations in its reply."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from evalstack.core.cases import Fields, as_text
from evalstack.core.thoughts import CLOSING

_WORD_OR_SEPARATOR = re.compile(r"[^\W_]+|[:=]")
_UNICODE_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_END_OF_THOUGHTS = re.compile(rf"</\s*(think|thinking|budget:thinking|reasoning)\s*>|{CLOSING}", re.IGNORECASE)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060-\u2064\ufeff]")


class JudgedText:
    """All the text of a case. Letter case, quotation marks and spacing are ignored: a judge copies loosely."""

    def __init__(self, case: Fields) -> None:
        self._case = case

    @cached_property
    def _text(self) -> str:
        return _folded("\n".join(_texts(self._case)))

    @cached_property
    def holds_end_of_thoughts(self) -> bool:
        """Whether it has a tag such as `</think>`, which in a reply may then be a quotation."""
        return bool(_END_OF_THOUGHTS.search(self._text))

    def gives(self, name: str, value: Any) -> bool:
        """Whether it has `name: value`, in JSON or as a line. Of a list or an object, it must have every part."""
        if isinstance(value, Mapping) and value:
            return all(self.gives(key, part) for key, part in value.items())
        if isinstance(value, list):
            parts = (self.gives(name, item) if isinstance(item, Mapping) else self._has(item) for item in value)
            return self.gives(name, "") and all(parts)
        return _folded(name) in self._text and self._has(f"{name}: {as_text(value)}")

    def _has(self, phrase: Any) -> bool:
        return _words(_folded(as_text(phrase))) in self._all_words

    @cached_property
    def _all_words(self) -> str:
        return _words(self._text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield f"{name}:"
            yield from _texts(part)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    else:
        yield as_text(value)


def _folded(text: str) -> str:
    unescaped = _UNICODE_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", unescaped)).casefold()


def _words(text: str) -> str:
    return " ".join(_WORD_OR_SEPARATOR.findall(text)).replace("=", ":") + " "
