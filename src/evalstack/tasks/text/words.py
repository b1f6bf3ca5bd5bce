"""Text as words, in any script."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

from evalstack.core.cases import excerpt, single_spaced

Normalization: TypeAlias = Literal["default", "squad", "none"]

_ASCII_WORDS = bytes(byte if chr(byte) in string.ascii_lowercase + string.digits else 32 for byte in range(256))
_NO_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_FULL_STOPS = ".。।۔"
# A dash is a minus sign unless it follows a digit, a bracket or a letter of a script that has spaces, as in COVID-19.
SIGN_POSITION = r"(?<![\dA-Za-z_)%À-ÖØ-öø-\u0dff])"
_TYPOGRAPHY = {
    **dict.fromkeys("‘’‚‛ʼ′´", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " "),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", ""),  # these do not show
    **{chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)},  # full-width forms
    "…": "...",
}
_TYPESET = re.compile(f"[{''.join(_TYPOGRAPHY)}]")
# A grade, a blood group, a rating or an ion: A+, AB-, BBB-, Na+. After most short words, and after I, it is a dash.
SIGNED_LETTERS = re.compile(r"(?<![\w'-])(?i:[a-z]{1,3}\+{1,2}|(?:[a-hj-z]|ab|rh|cl|a{2,3}|b{2,3}|ccc)-)(?![\w+-])")
# Terms that `words` would cut apart: 3.5, 1,200, 3/4, 10:30, -40, 2024-03-05, C++ and A-.
_HAS_COMPOUND = re.compile(r"[-.,:/+#](?:[$€£¥]?\d|(?<=[+#])|(?<=[A-Za-z]-)(?!\w))")
_COMPOUND = re.compile(
    rf"({SIGNED_LETTERS.pattern}|(?<!\d)\d{{4}}-\d\d-\d\d(?!\d)|(?<!-){SIGN_POSITION}-[$€£¥]?\.?\d+(?:[.,:/]\d+)*"
    r"|(?<!\d)\d+(?:[.,:/]\d+)+|(?<![\w.)])\.\d+|\b[cC]\+\+|\b[cCfF]#)"
)
_NOT_OF_THE_VALUE = re.compile(r"[$€£¥]|(?<!^0),(?=\d{3}(?!\d))")


@cache
def _unicode_word() -> Any:
    import regex

    unspaced = UNSPACED  # in these scripts a character counts as a word
    return regex.compile(
        rf"[[{unspaced}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{unspaced}]]+", regex.V1
    )


@lru_cache(maxsize=4096)
def has_word_edges(character: str) -> bool:
    """Whether its script sets words apart. Korean has spaces, but joins particles to its nouns."""
    import regex

    return not regex.match(rf"[{UNSPACED}\p{{Hangul}}ー\ufe0f]", character)


def plain_typography(text: str) -> str:
    """A text with the quotes, dashes, spaces and letters of a keyboard in place of their typeset forms."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _TYPESET.sub(lambda found: _TYPOGRAPHY[found[0]], text))


def ascii_words(text: str) -> list[str]:
    """Lower-case words as rouge-score splits them: whatever is not an ASCII letter or digit divides words."""
    return text.lower().encode("ascii", "replace").translate(_ASCII_WORDS).decode().split()


def words(text: str) -> list[str]:
    """Lower-case words without punctuation. On ASCII text these are `ascii_words`."""
    if text.isascii():
        return ascii_words(text)
    found: list[str] = _unicode_word().findall(unicodedata.normalize("NFKC", text).casefold())
    return found


def terms(text: str) -> list[str]:
    """Like `words`, in no order, but a number is one term with its sign and its decimals, and so is a grade."""
    text = plain_typography(text)
    if not _HAS_COMPOUND.search(text):
        return words(text)
    parts = _COMPOUND.split(text)
    compounds = [_NOT_OF_THE_VALUE.sub("", part).lower() for part in parts[1::2]]
    return words(" ".join(parts[::2])) + [f"0{term}" if term[0] == "." else term for term in compounds]


def normalized(text: str, how: Normalization) -> str:
    """A text as it is compared: by default without case, typography, extra spaces or a final full stop."""
    if how == "none":
        return text
    if how == "squad":
        return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_ASCII_PUNCTUATION)).split())
    text = single_spaced(plain_typography(text).casefold())
    return text[:-1].rstrip() if len(text) > 1 and text[-1] in _FULL_STOPS else text


def overlap(first: Sequence[Hashable], second: Sequence[Hashable]) -> int:
    """How many items the two have in common, each matching once."""
    distinct = set(first)
    shared = distinct.intersection(second)
    if not shared or len(distinct) == len(first):
        return len(shared)
    return sum(map(min, map(Counter(first).__getitem__, shared), map(Counter(second).__getitem__, shared)))


def f1(precision: Any, recall: Any) -> Any:
    """The harmonic mean of precision and recall, for numbers or arrays. It is 0 where both are 0."""
    return ratio(2 * precision * recall, precision + recall)


def ratio(part: Any, whole: Any) -> Any:
    """A part over its whole, for numbers or arrays. It is 0 where the whole is 0."""
    return part / (whole + (whole == 0))


def mismatch(output: str, expected: Sequence[str]) -> str:
    """The reason for a score where the output is not what was expected."""
    others = f" (or {len(expected) - 1} more)" if len(expected) > 1 else ""
    return f'Got "{excerpt(output, 60)}", expected "{excerpt(expected[0], 60)}"{others}.'
