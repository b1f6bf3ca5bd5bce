"""Finding a person's name or address in stored text, however it was written there."""

import re
import unicodedata
from collections.abc import Iterable
from html.entities import codepoint2name
from string import punctuation
from typing import Any

ERASED = "[erased]"

_LETTER = "[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f]"  # of the scripts that put spaces between words
_AFTER_NO_LETTER = rf"(?:(?<!{_LETTER})|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}})|(?<=%[0-9a-f]{{2}}))"
_SPACE = r"[*_]{0,3}(?:\s|\\{1,8}[nrt]|\\{1,8}u00a0|%20|\+|&nbsp;)+[*_]{0,3}"  # with Markdown's emphasis
_APOSTROPHES = "'\u2019"


class Phrases:
    """Some texts, in any letter case and spacing, and also as JSON, a URL, HTML or Markdown would escape them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = sorted({unicodedata.normalize("NFC", text.strip()) for text in texts}, key=len, reverse=True)
        self._anywhere = re.compile("|".join(map(_spellings, self.texts)) or "(?!)", re.IGNORECASE)
        self._whole = re.compile("|".join(map(_between_word_edges, self.texts)) or "(?!)", re.IGNORECASE)

    @property
    def clues(self) -> list[str]:
        """For each text, a part in lower case that all its spellings share. It may be empty."""
        # A database lowers only ASCII, while `ss` may be stored as ß, and `i` as one of the two Turkish letters.
        runs = (re.findall("[0-9a-hj-z]+", text.lower().replace("ss", " ")) for text in self.texts)
        return [max(found, key=len, default="") for found in runs]

    def stand_in(self, value: Any) -> bool:
        """Whether one stands in a text or in JSON, other than as a part of a longer word."""
        return _occurs(self._whole, value)

    def occur_in(self, value: Any) -> bool:
        """Whether one occurs there at all."""
        return _occurs(self._anywhere, value)

    def removed_from(self, value: Any) -> Any:
        """The text or JSON, with a marker wherever one stands."""
        if isinstance(value, dict):
            return {self.removed_from(name): self.removed_from(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.removed_from(item) for item in value]
        return self._whole.sub(ERASED, str(value)) if self.stand_in(value) else value


def _occurs(pattern: re.Pattern[str], value: Any) -> bool:
    if isinstance(value, dict):
        return any(_occurs(pattern, part) for pair in value.items() for part in pair)
    if isinstance(value, list):
        return any(_occurs(pattern, item) for item in value)
    if isinstance(value, float) and value.is_integer():  # a data frame's customer number; a fraction is a measure
        value = int(value)
    return type(value) in (str, int) and pattern.search(str(value)) is not None


def _between_word_edges(text: str) -> str:
    before = _AFTER_NO_LETTER if re.match(_LETTER, text[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, text[-1]) else ""
    return f"{before}{_spellings(text)}{after}"


def _spellings(text: str) -> str:
    return _SPACE.join("".join(map(_character, word)) for word in text.split())


def _character(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    cased = {character, character.lower(), character.upper(), *(_APOSTROPHES if character in _APOSTROPHES else ())}
    forms = cased | {unicodedata.normalize("NFD", form) for form in cased}
    return f"(?:{'|'.join(''.join(map(_escapes, form)) for form in sorted(forms))})"


def _escapes(character: str) -> str:
    point, units = ord(character), character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    forms = [
        (r"\\{0,8}" if character in punctuation else "") + re.escape(character),
        "".join(rf"\\{{1,8}}u{unit}" for unit in units),
        "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogatepass")),
        f"&(?:#0*{point}|#x0*{point:x}|{codepoint2name.get(point, '(?!)')});",
    ]
    return f"(?:{'|'.join(forms)})"
