"""An English text as sentences, and those of them that state something."""

import re

_ABBREVIATIONS = "[A-Z] Mr Mrs Ms Dr Prof St Mt Jr Sr Gen Gov Sen Rev Lt Col Capt v vs e\\.g i\\.e"
_BEFORE_NUMBERS = "No Vol Fig p pp c ca approx Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
_SENTENCE_END = re.compile(
    r"(?:(?<=[.!?])|(?<=[.!?][\"”)]))"
    + "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS.split())
    + "".join(rf"(?!(?<=\b{word}\.) \d)" for word in _BEFORE_NUMBERS.split())
    + r"\s+(?=[^a-z\s])|\n+|(?<=[。！？])"
)
_BULLET = re.compile(r"^(?:[-*]\s+|•\s*)+")
_NO_CLAIM = re.compile(
    r"^(sorry\b|i('m| am) (sorry|afraid|unable|not (able|sure))|i (do not|don't|cannot|can't|could not|couldn't) "
    r"(know|have|find|answer|help|say|tell|provide)|thank you|thanks( for|[,.!]|$)|(hello|hi)( there)?([,.!]|$)"
    r"|let me know|i hope|hope (this|that|it|you)\b)|\?$",
    re.IGNORECASE,
)


def sentences(text: str) -> list[str]:
    """The distinct sentences of a text, without bullets or the numbers of a list."""
    stripped = (_BULLET.sub("", part.strip()) for part in _SENTENCE_END.split(text))
    return list(
        dict.fromkeys(part for part in stripped if any(map(str.isalnum, part)) and not re.fullmatch(r"\d+\.", part))
    )


def statements(text: str) -> list[str]:
    """Its sentences, less questions, greetings and refusals."""
    return [sentence for sentence in sentences(text) if not _NO_CLAIM.search(sentence.replace("’", "'"))]
