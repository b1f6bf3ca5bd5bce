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
_COURTESY = re.compile(
    r"i['’]?(m| am) afraid( that)?\b[\s,]*"
    r"|(sorry\b|i['’]?(m| am) sorry|thank you|thanks(?= for|[,.!]|$)|(hello|hi)( there)?(?=[,.!]|$))"
    r".*?([,;:.!]\s+|[–—]\s*|\s-\s+|\s(?=but\b)|$)",
    re.IGNORECASE,
)
_REST_OF_A_CLAUSE = r".*?(;\s+|\s(?=(but|however|although|though)\b)|$)"
# An `and` also joins the things that are not known, so it ends a refusal only before a subject with its verb, and not
# within a clause such as `what the price and the fee are`.
_MAIN_CLAUSE = r"((?!;|\b(but|however|(al)?though|wh\w+|how|if|because|since|as|that (the|y?our))\b).)*?"
_SUBJECT_AND_VERB = (
    r"(it|they)\b(?! (would|may|might)\b)"
    r"|((?!(i|you|that|which|who)\b)\w+ ){1,4}((is|are|was|were|has) \w|(costs?|takes?|lasts?) \W?\d)"
)
_REST_OF_A_REFUSAL = rf"({_MAIN_CLAUSE} and (?={_SUBJECT_AND_VERB})|{_REST_OF_A_CLAUSE})"
_NO_CLAIM = re.compile(
    r"(i['’]?(m| am) (unable|not (able|sure))|i (do not|don['’]t|cannot|can['’]t|could not|couldn['’]t) "
    rf"(know|have|find|answer|help|say|tell|provide)){_REST_OF_A_REFUSAL}"
    rf"|(let me know|i hope|hope (this|that|it|you)\b){_REST_OF_A_CLAUSE}",
    re.IGNORECASE,
)
_NO_CLAIM_AFTER_A_COURTESY = re.compile(  # the reason for a refusal, or a further courtesy
    r"(and )?((the|this|these|that|my)( \w+)? (context|documents?|passages?|sources?|texts?|information)( \w+){0,2} "
    r"((does|do|is|are)( not|n['’]t)|(has|have|contains?) no|lacks?)\b"
    r"|(it|they)( is|['’]s| are|['’]re)( not|n['’]t) (mentioned|stated|specified|in the (\w+ )?(context|documents?))\b"
    r"|there( is|['’]s| are)( no| not enough|n['’]t (any|enough)) (information|mention|details?)\b)"
    rf"{_REST_OF_A_REFUSAL}|(and )?((i['’]?(m| am) )?(happy|glad) to (help|assist)|have an? \w+ (day|evening|weekend)"
    rf"|(that|this) (must be|sounds) (\w+ )?(frustrating|annoying|upsetting|stressful)){_REST_OF_A_CLAUSE}",
    re.IGNORECASE,
)
_CLOSING_QUESTION = re.compile(
    r"(;|\s[-–—]|—|,(?= (ok(ay)?|(all ?)?right|correct|you know|\w+n['’]t (it|they|you)|(is|does) that)\b))[^;,]*\?$",
    re.IGNORECASE,
)
_QUESTION_WORD = re.compile(
    r"(wh(at|ich|o|y|en|ere)|how|(c|w|sh)ould|can|may|shall|will|do(es)?|did|is|are|ha(ve|s))\b", re.IGNORECASE
)
_JOINING_WORD = re.compile(r"(but|however|although|though|unfortunately)\b[\s,]*", re.IGNORECASE)
_SHORTEST_REST = 3  # words. What follows "Thanks," may be only a name
_SHORT_CLAIM = re.compile(
    r"(?<![\w#])\d|^(it|they|we)\b\S* \w|^no (?!idea|clue|problem|worries|info|answer|comment|data)\w"
    r"|^(not )?(?!mentioned|stated|specified|provided|unable|understood|noted)(?-i:sold|[a-z]{3,}(ed|able|ible))\b",
    re.IGNORECASE,
)


def sentences(text: str) -> list[str]:
    """The distinct sentences of a text, without bullets or the numbers of a list."""
    stripped = (_BULLET.sub("", part.strip()) for part in _SENTENCE_END.split(text))
    return list(
        dict.fromkeys(part for part in stripped if any(map(str.isalnum, part)) and not re.fullmatch(r"\d+\.", part))
    )


def statements(text: str) -> list[str]:
    """Its sentences, less questions, greetings and refusals. What such a sentence goes on to state is kept."""
    stated = (_without_preamble(_without_question(sentence)) for sentence in sentences(text))
    return list(dict.fromkeys(filter(None, stated)))


def _without_question(sentence: str) -> str:
    """A question states nothing, but `It costs $9, okay?` does."""
    if not sentence.endswith("?"):
        return sentence
    closing = _CLOSING_QUESTION.search(sentence)
    stated = sentence[: closing.start()] if closing and not _QUESTION_WORD.match(sentence) else ""
    return stated if _is_a_claim(stated) else ""


def _without_preamble(sentence: str) -> str:
    start = 0
    preamble = _COURTESY.match(sentence) or _NO_CLAIM.match(sentence)
    while preamble:
        start = (_JOINING_WORD.match(sentence, preamble.end()) or preamble).end()
        found = (pattern.match(sentence, start) for pattern in (_COURTESY, _NO_CLAIM, _NO_CLAIM_AFTER_A_COURTESY))
        preamble = next(filter(None, found), None)
    return sentence[start:] if not start or _is_a_claim(sentence[start:]) else ""


def _is_a_claim(rest: str) -> bool:
    return len(rest.split()) >= _SHORTEST_REST or bool(_SHORT_CLAIM.search(rest))
