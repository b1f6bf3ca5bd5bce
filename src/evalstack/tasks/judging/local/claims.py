"""Claims for the local judge, which cannot write: each sentence is a claim, checked against each window."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError
from evalstack.core.results.calls import Call
from evalstack.core.templating.templates import Prompt
from evalstack.models.local import entailment, loading, yes_no
from evalstack.models.local.entailment import Pair
from evalstack.models.model import Model
from evalstack.tasks.judging.blend import log_odds, logistic
from evalstack.tasks.judging.claim_verdicts import Claim, without_support
from evalstack.tasks.judging.judge import as_one_text, filled
from evalstack.tasks.judging.local import built_in
from evalstack.tasks.judging.local.general_rules import generalisations
from evalstack.tasks.judging.local.key_terms import key_terms
from evalstack.tasks.judging.local.sentences import sentences, statements
from evalstack.tasks.text.words import overlap, words

K = TypeVar("K", bound=Hashable)

_WINDOW_TOKENS = 400
_OVERLAP_TOKENS = 60
PER_MISSING_TERM = 0.25  # of log-odds. benchmarks/local_judge.py tries others on WiCE.


class Support(NamedTuple):
    """How likely a claim is to follow from a text, and the calls that tell."""

    probability: float
    text: str
    calls: list[Call]
    signals: dict[str, float] | None = None


def discounted(entailed: float, missing_terms: float, each: float = PER_MISSING_TERM) -> float:
    """A probability, lowered for key terms that no source has: a model overlooks one detail in a long sentence."""
    return logistic(log_odds(entailed) - each * missing_terms)


def is_by_entailment(model: Model, prompt: Prompt) -> bool:
    """Whether the entailment model checks the claims. It takes no prompt, so Flan-T5 is asked a user's own."""
    return built_in.is_model(model) and built_in.is_prompt(prompt, "claim_local")


def check(model: Model, prompt: Prompt, case: Fields, text: str, passages: list[str]) -> tuple[list[Claim], list[Call]]:
    """The claims with their verdicts, and the calls that decided them."""
    claims = statements(text)
    if not claims or not passages:
        return without_support(claims), []
    by_entailment = is_by_entailment(model, prompt)
    tokenizer = (entailment if by_entailment else yes_no).tokenizer_of(model)
    refusals = {each: yes_no.refusal_of(model, each) for each in (*claims, *passages)}
    refusal = next(filter(None, refusals.values()), None)
    readable = [passage for passage in passages if not refusals[passage]]
    if not readable or any(refusals[claim] for claim in claims):
        raise CaseError(refusal)
    split = loading.windows(tokenizer, readable, _WINDOW_TOKENS, overlap=_OVERLAP_TOKENS)
    windows = [window for windows in split for window, _ in windows]
    if by_entailment:
        supports = _entailed(model, as_text(case.get("input")), claims, windows)
    else:
        supports = _affirmed(model, prompt, case, claims, windows)
    if refusal and any(support.probability < 0.5 for support in supports):
        raise CaseError(refusal)  # its support may be in a passage that was left out
    return list(map(_verdict, claims, supports)), [call for support in supports for call in support.calls]


def _entailed(model: Model, question: str, claims: list[str], windows: list[str]) -> list[Support]:
    """Shared words never raise a probability, as a wrong number or a `not` leaves most words alike."""
    calls = _answered(entailment.ask(model, [Pair(window, claim) for claim in claims for window in windows]))
    known = set().union(*map(key_terms, windows))
    supports = []
    for claim in claims:
        best = _best([_support(calls[Pair(window, claim)], "entailment", window) for window in windows])
        replies = (_reply(calls[Pair(window, claim)]) for window in windows)
        if best.probability < 0.5 and not any(reply["content"] == "contradiction" for reply in replies):
            best = _best([best, *_by_general_rules(model, question, claim, windows)])
        signals = {"entailed": best.probability, "missing_terms": len(key_terms(claim) - known)}
        supports.append(best._replace(probability=round(discounted(**signals), 6), signals=signals))
    return supports


def _by_general_rules(model: Model, question: str, claim: str, windows: list[str]) -> list[Support]:
    found = list(generalisations(claim, question, windows))
    calls = _answered(entailment.ask(model, [pair for steps in found for pair in steps]))
    return [
        Support(
            min(_reply(calls[pair])["entailment"] for pair in steps),
            steps.holds_for_kind.premise,
            [calls[pair] for pair in steps],
        )
        for steps in found
    ]


def _affirmed(model: Model, prompt: Prompt, case: Fields, claims: list[str], windows: list[str]) -> list[Support]:
    question = as_text(case.get("input"))
    asked = {
        (claim, window): as_one_text(filled(prompt, case, claim=claim, passage=window, question=question))
        for claim in claims
        for window in windows
    }
    calls = _answered(yes_no.ask(model, list(asked.values())))
    return [
        _best([_support(calls[asked[claim, window]], "probability", window) for window in windows]) for claim in claims
    ]


def _answered(calls: Mapping[K, Call]) -> Mapping[K, Call]:
    if error := next((call.error for call in calls.values() if call.error), None):
        raise CaseError(error)
    return calls


def _reply(call: Call) -> dict[str, Any]:
    return call.reply or {}


def _support(call: Call, share: str, text: str) -> Support:
    return Support(_reply(call)[share], text, [call])


def _best(supports: list[Support]) -> Support:
    return max(supports, key=lambda support: (support.probability, support.text))


def _verdict(claim: str, support: Support) -> Claim:
    checked: Claim = {"claim": claim, "evidence": "", "verdict": "unsupported", "probability": support.probability}
    if support.signals:
        checked["signals"] = support.signals
    if support.probability >= 0.5:
        candidates = sentences(support.text) or [support.text]
        checked["evidence"] = max(candidates, key=lambda text: overlap(words(text), words(claim)))
        checked["verdict"] = "supported"
    return checked
