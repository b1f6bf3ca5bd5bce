"""A claim with its verdict, and how a judge's reply gives claims and verdicts."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any, NotRequired, TypedDict

from evalstack.core.cases import as_text, excerpt
from evalstack.models.gateway import Unreadable
from evalstack.tasks.judging.replies import Answer, schema_of
from evalstack.tasks.judging.verdicts import own_list

VERDICTS = ("supported", "contradicted", "unsupported")  # across windows, an earlier one wins
_LIKENESS_OF_A_COPY = 0.7
_TEXT = {"type": "string"}
CLAIMS_SCHEMA = schema_of(claims={"type": "array", "items": schema_of(claim=_TEXT)})
_VERDICT = schema_of(claim=_TEXT, evidence=_TEXT, verdict={"type": "string", "enum": list(VERDICTS)})
VERDICTS_SCHEMA = schema_of(claims={"type": "array", "items": _VERDICT})


class Claim(TypedDict):
    """One checked claim, as a score's details keep it."""

    claim: str
    evidence: str
    verdict: str  # one of VERDICTS
    probability: NotRequired[float]  # that it is supported, by the local judge
    signals: NotRequired[dict[str, float]]  # from which the local judge has that probability


def without_support(claims: Iterable[str]) -> list[Claim]:
    """Claims that have no source to be checked against."""
    return [{"claim": claim, "evidence": "", "verdict": "unsupported"} for claim in claims]


def _entries(answer: Answer) -> list[dict[str, Any]]:
    entries = [entry if isinstance(entry, dict) else {"claim": entry} for entry in own_list("claims", answer)]
    if not all(isinstance(entry.get("claim"), str) and any(map(str.isalnum, entry["claim"])) for entry in entries):
        raise Unreadable("An entry of `claims` has no `claim`.")
    return entries


def read_claims(answer: Answer) -> list[str]:
    """The distinct claims that a judge lists. Raises Unreadable."""
    return list(dict.fromkeys(" ".join(entry["claim"].split()) for entry in _entries(answer)))


def read_verdicts(answer: Answer, asked: list[str] | None = None) -> list[Claim]:
    """A judge's verdicts on claims: with `asked`, one for each of those, in their order. Raises Unreadable."""
    claims: dict[tuple[str, str], Claim] = {}
    for entry in _entries(answer):
        claim, verdict = " ".join(entry["claim"].split()), as_text(entry.get("verdict")).strip().lower()
        if verdict not in VERDICTS:
            raise Unreadable(f"A `verdict` is `{excerpt(verdict, 30)}`, not one of {', '.join(VERDICTS)}.")
        claims[claim, verdict] = {"claim": claim, "evidence": as_text(entry.get("evidence")), "verdict": verdict}
    return list(claims.values()) if asked is None else _one_to_one(asked, list(claims.values()))


def _one_to_one(asked: list[str], answered: list[Claim]) -> list[Claim]:
    """A claim that the judge left out must not leave the denominator. A slip in copying one is no fault."""
    if len(answered) != len(asked):
        raise Unreadable(f"The reply has {len(answered)} verdicts for {len(asked)} claims.")
    exact = {claim["claim"]: claim for claim in answered if claim["claim"] in asked}
    others = iter([claim for claim in answered if exact.get(claim["claim"]) is not claim])
    matched: list[Claim] = []
    for text in asked:
        found = exact.get(text) or next(others)
        if text not in exact and not _is_copy(found["claim"], text):
            raise Unreadable(f'The reply has no verdict on "{excerpt(text)}".')
        matched.append(found | {"claim": text})
    return matched


def _is_copy(copy: str, original: str) -> bool:
    return SequenceMatcher(None, original.lower(), copy.lower(), autojunk=False).ratio() >= _LIKENESS_OF_A_COPY
