"""A grade on a scale, from a judge's text or from its token probabilities."""

import math
import re
from collections import defaultdict
from functools import partial
from itertools import accumulate
from typing import Any

from evalstack.core.cases import as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.results.scores import Score
from evalstack.models.gateway import Reply
from evalstack.tasks.judging.replies import Answer, schema_of
from evalstack.tasks.judging.scales import Scale, bare
from evalstack.tasks.judging.verdicts import own_choice

_BEFORE_SCORE = re.compile(r"\bscore[\"* ]{0,9}[:=][\s\"*]*", re.IGNORECASE)
_NEGLIGIBLE = 0.01  # a probability
_ACKNOWLEDGEMENTS = ("ok", "done", "completed")  # an outcome in a log, but from a judge only a nod


def grade_schema(scale: Scale) -> dict[str, Any]:
    """The reply that a judge is asked for: its reason first, so that the grade follows from it."""
    return schema_of(reason={"type": "string"}, score=scale.json_schema())


def read_grade(answer: Answer, scale: Scale) -> Score:
    """The judge's own grade: JSON, a line such as `Score: 5`, or the grade alone."""
    verdict = own_choice("score", answer, partial(_value, scale))
    return Score(verdict.value, verdict.reason or None, details={"score": verdict.written})


def _value(scale: Scale, written: Any) -> float:
    """A judge is held more closely to the scale than a person is, since it can be asked again."""
    is_in_doubt = bare(written) in _ACKNOWLEDGEMENTS or (scale.labels and not scale.is_yes_or_no)
    if is_in_doubt and not scale.is_label(written):
        raise ValueError(f"`{excerpt(as_text(written), 30)}` is not {scale.form}.")
    return scale.value(written)


def weigh(grade: Score, reply: Reply, scale: Scale) -> Score:
    """G-Eval (Liu et al., 2023): the mean of the levels, weighted by their probabilities at the score's own token."""
    tokens = reply.get("logprobs") or []
    text = "".join(token for token, _ in tokens)
    written = as_text((grade.details or {})["score"])  # a score that the reason quotes has probabilities too
    starts = (found.end() for found in _BEFORE_SCORE.finditer(text) if text.startswith(written, found.end()))
    start = max(starts, default=len(text) - len(text.lstrip()))
    ends = accumulate(len(token) for token, _ in tokens)
    if not (choices := next((choices for (_, choices), end in zip(tokens, ends, strict=True) if end > start), None)):
        raise CaseError("The model gave no token probabilities for its score, which `weighted` needs.")
    mass: dict[str, float] = defaultdict(float)
    for token, logprob in choices:
        levels = _levels_from(start_of_level := token.strip(' \n":*},').lower(), scale)
        if len(levels) == 1:
            mass[levels[0]] += math.exp(logprob)
        elif levels and math.exp(logprob) > _NEGLIGIBLE:
            raise CaseError(f"The token `{start_of_level}` starts more than one level, so `weighted` cannot place it.")
    if (total := sum(mass.values())) < 0.5:
        raise CaseError(f"Only {total:.0%} of the probability at the score is on levels of the scale.")
    grade.value = sum(scale.value(level) * share for level, share in mass.items()) / total
    grade.details = {**(grade.details or {}), "probabilities": {level: round(p, 4) for level, p in mass.items()}}
    return grade


def _levels_from(token: str, scale: Scale) -> list[str]:
    """The level that a token is, or else the labels that it starts."""
    whole = [level for level in scale.levels if level.lower() == token]
    return whole or [label for label in scale.labels if token and label.lower().startswith(token)]
