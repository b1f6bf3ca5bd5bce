"""The words that carry an English text's meaning, as signals for the local judge."""

import unicodedata

from evalstack.tasks.text.words import terms

_FUNCTION_WORDS = (
    "a an the of in on at to for by with and or is was were are be been has had have "
    "it its he she his her they their that this as from which who s"
)
_LEFT_OUT = frozenset(_FUNCTION_WORDS.split())
_STEM_LETTERS = 5


def key_terms(text: str) -> set[str]:
    """A text's numbers, whole, and the first letters of its other words, without accents or function words."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return {term[:_STEM_LETTERS] if term.isalpha() else term for term in terms(plain) if term not in _LEFT_OUT}
