"""A grade on a scale, from a judge's text or from its token probabilities."""

import math
import re
from collections import defaultdict
from itertools import accumulate

from evalstack.core.cases import as_text
from evalstack.core.errors import CaseError
from evalstack.core.scores import Score
from evalstack.models.gateway import Reply, Unreadable
from evalstack.tasks.replies import object_with
from evalstack.tasks.scales import Scale

_LABELLED_SCORE = re.compile(
    r"(?:^|[.!?]\s)[ \t*#>-]{0,9}"  # at the start of a line or a sentence
    r"(?:final |overall )?score[ *]{0,9}[:=][ *]{0,9}"
    r"(.{1,60}?)[ *]{0,9}"
    r"(?:[.,;:](?!\d)| [-–(](?! ?\d)|$)",  # up to a remark, but not to the rest of a number or a range
    re.IGNORECASE | re.MULTILINE,
)
_BEFORE_SCORE = re.compile(r"\bscore[\"* ]{0,9}[:=][\s\"*]*", re.IGNORECASE)


def read_grade(text: str, scale: Scale) -> Score:
    """JSON, a line such as `Score: 5`, or the grade alone."""
    if verdict := object_with("score", text):
        answers, reason = [verdict["score"]], as_text(verdict.get("reason") or verdict.get("reasoning"))
    elif answers := _LABELLED_SCORE.findall(text):
        reason = text
    elif len(text) <= 30:
        answers, reason = [text], ""
    else:
        raise Unreadable("The reply has no `score`.")
    try:
        values = {scale.value(answer) for answer in answers}
    except ValueError as error:
        raise Unreadable(f"The reply has no usable `score`: {error}") from None
    if len(values) > 1:
        raise Unreadable("The reply gives more than one `score`.")
    return Score(values.pop(), reason or None, details={"score": answers[0]})


def weigh(grade: Score, reply: Reply, scale: Scale) -> Score:
    """G-Eval (Liu et al., 2023): the mean of the levels, weighted by their probabilities at the score's own token."""
    tokens = reply.get("logprobs") or []
    text = "".join(token for token, _ in tokens)
    start = max((found.end() for found in _BEFORE_SCORE.finditer(text)), default=len(text) - len(text.lstrip()))
    ends = accumulate(len(token) for token, _ in tokens)
    if not (choices := next((choices for (_, choices), end in zip(tokens, ends, strict=True) if end > start), None)):
        raise CaseError("The model gave no token probabilities for its score, which `weighted` needs.")
    levels = {level.lower(): level for level in scale.levels}
    mass: dict[str, float] = defaultdict(float)
    for token, logprob in choices:
        if level := levels.get(token.strip(' \n":*},').lower()):
            mass[level] += math.exp(logprob)
    if (total := sum(mass.values())) < 0.5:
        raise CaseError(f"Only {total:.0%} of the probability at the score is on levels of the scale.")
    grade.value = sum(scale.value(level) * share for level, share in mass.items()) / total
    grade.details = {**(grade.details or {}), "probabilities": {level: round(p, 4) for level, p in mass.items()}}
    return grade
