"""A rule for a whole kind, as in "Unused items can be returned", applied to the thing that a question names."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalstack.models.local.entailment import Pair
from evalstack.tasks.judging.local.key_terms import key_terms
from evalstack.tasks.judging.local.sentences import sentences
from evalstack.tasks.text.words import words

_RULE = re.compile(
    r"(?:all )?(?P<qualities>(?:[a-z-]+ ){0,3}?)(?P<kinds>[a-z]{3,}s) (?:can|cannot|may|must|are|have)\b", re.IGNORECASE
)
_EXCEPTION = re.compile(r"\b(?:except|exclu|exempt|unless|other than|apart from|but not|not apply)", re.IGNORECASE)


class Generalisation(NamedTuple):
    """A claim about a thing holds if the thing is of a kind, and the claim holds for that kind."""

    is_of_kind: Pair
    holds_for_kind: Pair


def generalisations(claim: str, question: str, passages: Sequence[str]) -> Iterator[Generalisation]:
    """The ways in which a rule of the passages may support a claim.

    There is none where the passages name the thing or any exception, or where the rule is for only some of the kind.
    """
    sources, claimed = "\n".join(passages), words(claim)
    asked, known = set(words(question)), key_terms(" ".join(map(_singular, words(sources))))
    things = [word for word in dict.fromkeys(claimed) if word in asked and word.isalpha()]
    things = [word for word in things if key_terms(_singular(word)) - known and key_terms(word)]
    if not things or _EXCEPTION.search(sources):
        return
    for sentence in sentences(sources):
        if not (rule := _RULE.match(sentence)) or not set(words(rule["qualities"])) <= set(claimed):
            continue
        kinds = rule["kinds"].lower()
        if _singular(kinds) in map(_singular, claimed):
            continue
        for thing in things:
            kind = _singular(kinds) if thing == _singular(thing) else kinds
            yield Generalisation(
                Pair(f"These are {_singular(thing)}s.", f"These are {kinds}."),
                Pair(sentence, re.sub(rf"\b{thing}\b", kind, claim, flags=re.IGNORECASE)),
            )


def _singular(word: str) -> str:
    return re.sub(r"(?<!s)s$", "", re.sub(r"ies$", "y", word))
