"""Claims for the local judge, which cannot write: each sentence is a claim, checked against each window."""

import re
from typing import Any

from evalstack.core.calls import Call
from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError
from evalstack.core.templates import Prompt
from evalstack.models.local import loading
from evalstack.models.model import Model
from evalstack.tasks.judging.judge import as_one_text, filled
from evalstack.tasks.text.words import overlap, words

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
_WINDOW_TOKENS = 400
_OVERLAP_TOKENS = 60


def sentences(text: str) -> list[str]:
    """The distinct sentences of a text, without bullets or the numbers of a list."""
    stripped = (_BULLET.sub("", part.strip()) for part in _SENTENCE_END.split(text))
    return list(
        dict.fromkeys(part for part in stripped if any(map(str.isalnum, part)) and not re.fullmatch(r"\d+\.", part))
    )


def check(
    model: Model, prompt: Prompt, case: Fields, text: str, passages: list[str]
) -> tuple[list[dict[str, Any]], list[Call]]:
    """The claims with their verdicts, and the call that decided each."""
    from evalstack.models.local import yes_no

    claims = [claim for claim in sentences(text) if not _NO_CLAIM.search(claim.replace("’", "'"))]
    if not claims or not passages:
        return [{"claim": claim, "evidence": "", "verdict": "unsupported"} for claim in claims], []
    refusals = {each: yes_no.refusal_of(model, each) for each in (*claims, *passages)}
    refusal = next(filter(None, refusals.values()), None)
    readable = [passage for passage in passages if not refusals[passage]]
    if not readable or any(refusals[claim] for claim in claims):
        raise CaseError(refusal)
    split = loading.windows(yes_no.tokenizer_of(model), readable, _WINDOW_TOKENS, overlap=_OVERLAP_TOKENS)
    question = as_text(case.get("input"))
    asked = {
        claim: {
            window: as_one_text(filled(prompt, case, claim=claim, passage=window, question=question))
            for windows in split
            for window, _ in windows
        }
        for claim in claims
    }
    calls = yes_no.ask(model, [text for texts in asked.values() for text in texts.values()])
    if error := next((call.error for call in calls.values() if call.error), None):
        raise CaseError(error)
    checked, deciding = [], []
    for claim, texts in asked.items():
        share, window = max(((calls[text].reply or {})["probability"], window) for window, text in texts.items())
        if refusal and share < 0.5:  # its support may be in a passage that was left out
            raise CaseError(refusal)
        verdict = "supported" if share >= 0.5 else "unsupported"
        evidence = max(sentences(window) or [window], key=lambda sentence: overlap(words(sentence), words(claim)))
        checked.append(
            {"claim": claim, "evidence": evidence if share >= 0.5 else "", "verdict": verdict, "probability": share}
        )
        deciding.append(calls[texts[window]])
    return checked, deciding
