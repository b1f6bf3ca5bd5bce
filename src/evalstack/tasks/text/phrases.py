"""Whether a text holds a phrase, however either was typeset."""

import json
import re
import unicodedata

from evalstack.tasks.text.words import SIGN_POSITION, SIGNED_LETTERS, has_word_edges, plain_typography

# What makes digits a part of another number: 1.23, 1,023, -23, 23.5 and 23,000, but not 1-23 or 23.00.
_NUMBER_BEFORE = re.compile(rf"(?:\d[.,:/]|(?<![\w.)])\.|(?<!-){SIGN_POSITION}-[$€£¥]?)\Z")
_NUMBER_AFTER = re.compile(r"[.,]0*[1-9]|[, ]000|[:/]\d")
_UNIT = re.compile(r"(?:st|nd|rd|th|[kcm]?m|[km]?g|m?[ls]|h|min|[ap]m|lbs?|ft|mph|[kmgt]b)\b", re.IGNORECASE)
_WORD_AFTER = re.compile(r"'t\b|\+\+|#(?!\w)")  # can't, C++ and C#
_WORD_CATEGORIES = frozenset({"Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Nd"})
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=\w)([^*\n]{1,200}(?<! ))\1(?![\w*])")
_JSON_START = re.compile(r'\A\s*[{["]|[{[]\s*"|```json')
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/nrt]))+')
_ONE_LINE = re.compile(r"\S+(?: \S+)*")


def readings(text: str) -> list[str]:
    r"""A text and, for JSON, also what it says to a program that parses it: `caf\u00e9` is `café`."""
    if "\\" not in text or not _JSON_START.search(text):
        return [text]
    return [text, _ESCAPES.sub(_unescaped, text)]


def _unescaped(escapes: re.Match[str]) -> str:
    text: str = json.loads(f'"{escapes[0]}"')
    return text.encode(errors="replace").decode()  # half of a surrogate pair could not be stored


class SearchedText:
    """A text that phrases are looked for in."""

    def __init__(self, text: str, case_sensitive: bool) -> None:
        self._text, self._case_sensitive = text, case_sensitive
        self._on_one_line = " ".join(self._fold(text).split())  # a line may break within a phrase

    def holds(self, phrase: str, *, as_words: bool) -> bool:
        """With `as_words`, the phrase must not be a part of a longer word or number."""
        if not _LETTER_OR_DIGIT.search(phrase):
            return phrase in self._text  # a check for a dash or a curly quote is about typography itself
        wanted, text = self._fold(phrase), self._on_one_line
        if as_words:
            wanted = " ".join(wanted.split())
        elif not _ONE_LINE.fullmatch(wanted):
            text = self._fold(self._text)  # its white space is a part of what it asks for
        if _is_in(text, wanted, as_words):
            return True
        return "*" in text and _is_in(_EMPHASIS.sub(r"\2", text), wanted, as_words)  # as in `I **can't** help`

    def _fold(self, text: str) -> str:
        return plain_typography(text if self._case_sensitive else text.casefold())


def _is_in(text: str, phrase: str, as_words: bool) -> bool:
    start = text.find(phrase)
    while as_words and start >= 0 and not _stands_alone(text, start, start + len(phrase)):
        start = text.find(phrase, start + 1)
    return start >= 0


def _stands_alone(text: str, start: int, end: int) -> bool:
    first, last, before, after = text[start], text[end - 1], text[start - 1 : start], text[end : end + 1]
    if before in ("", " ") and after in ("", " ") and not text.startswith(" 000", end):
        return True
    if _in_word(first) and _in_word(before):
        return False
    if (first == "-" and before.isdigit()) or _is_cut_from_its_sign(text, start, end):
        return False
    if first.isdigit() and _NUMBER_BEFORE.search(text, max(start - 3, 0), start):
        return False
    if last.isdigit():
        return not _NUMBER_AFTER.match(text, end) and (not _in_word(after) or bool(_UNIT.match(text, end)))
    return not (_in_word(last) and (_in_word(after) or _WORD_AFTER.match(text, end)))


def _is_cut_from_its_sign(text: str, start: int, end: int) -> bool:
    signed = SIGNED_LETTERS.match(text, start)
    return signed is not None and signed.end() > end


def _in_word(character: str) -> bool:
    """Whether it is a letter or digit of a script that sets its words apart."""
    if character.isascii():
        return character.isalnum()
    return unicodedata.category(character) in _WORD_CATEGORIES and has_word_edges(character)
