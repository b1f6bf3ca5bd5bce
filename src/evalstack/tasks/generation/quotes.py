"""Finding what a model quoted in the passage that it was shown, and in others."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from evalstack.datasets.corpus.passages import Passage
from evalstack.tasks.text.words import has_word_edges, plain_typography

_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")
_MARKUP = frozenset("*_`#|[]\\\"'")
_AT_THE_ENDS = ".,;:!?。"
_NUMBER_GOES_ON = re.compile(r"\d[.,]\d")
_TELLING_QUOTE = 40  # characters; a shorter one may stand in another passage by chance
_PIECE = _TELLING_QUOTE // 2


def find_quote(quote: str, passage: str) -> str | None:
    """The passage's own words for a quote, or None where it does not hold them.

    A copy may differ in letter case, spacing, typography and Markdown's marks, and in nothing else.
    """
    wanted, (text, places) = folded(quote), _folded_with_places(passage)
    if not any(map(str.isalnum, wanted)):
        return None
    for found in re.finditer(f"(?={re.escape(wanted)})", text):
        start, end = places[found.start()], places[found.start() + len(wanted) - 1] + 1
        if _is_edge(passage, start) and _is_edge(passage, end):
            return _with_marks(passage, start, end)
    return None


def passages_holding(quotes: Iterable[str], passages: Iterable[Passage]) -> dict[str, list[Passage]]:
    """For each quote that is long enough to tell, the passages that have it letter for letter.

    It takes one pass, however many quotes there are: a passage is cut into pieces of half that length, so the start of
    any quote in it covers a whole piece.
    """
    by_piece: dict[str, set[str]] = defaultdict(set)
    for quote in quotes:
        for start in range(_PIECE) if len(quote) >= _TELLING_QUOTE else ():
            by_piece[quote[start : start + _PIECE]].add(quote)
    holding = defaultdict(list)
    for passage in passages:
        pieces = (passage.text[start : start + _PIECE] for start in range(0, len(passage.text), _PIECE))
        for quote in {quote for piece in pieces for quote in by_piece.get(piece, ())}:
            if quote in passage.text:
                holding[quote].append(passage)
    return dict(holding)


def folded(quote: str) -> str:
    """A quote as it is compared."""
    return _folded_with_places(quote)[0].strip(_AT_THE_ENDS)


def _folded_with_places(text: str) -> tuple[str, list[int]]:
    """With the place in the text of each character that is left."""
    shown = _LINK_TARGET.sub(lambda target: " " * len(target[0]), text)
    kept = [
        (part, place)
        for place, character in enumerate(shown)
        for part in unicodedata.normalize("NFKD", plain_typography(character)).casefold()
        if not (part.isspace() or part in _MARKUP)
    ]
    return "".join(part for part, _ in kept), [place for _, place in kept]


def _is_edge(text: str, place: int) -> bool:
    """Whether no word or number is cut there: `5 years` is in neither `15 years` nor `2.5 years`."""
    if place in (0, len(text)):
        return True
    if _NUMBER_GOES_ON.match(text, place - 1) or _NUMBER_GOES_ON.match(text, max(place - 2, 0)):
        return False
    return not all(side.isalnum() and has_word_edges(side) for side in text[place - 1 : place + 1])


def _with_marks(text: str, start: int, end: int) -> str:
    """With the marks and the punctuation that touch its ends."""
    while start and text[start - 1] in _MARKUP:
        start -= 1
    while end < len(text) and (text[end] in _MARKUP or text[end] in _AT_THE_ENDS):
        end = target.end() if (target := _LINK_TARGET.match(text, end)) else end + 1
    return text[start:end]
