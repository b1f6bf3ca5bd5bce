"""An English answer without the caution around it."""

import re

_CLAUSE_END = re.compile(r"(?<=[.!?;,])\s+|\s+[-–—]\s+")
_DISCLAIMER = re.compile(
    r"\b(i('m| am) not (\S+ )?(sure|certain|positive|an expert)|i (may|might|could) be (wrong|mistaken)"
    r"|i (can't|cannot) be (\S+ )?(sure|certain)|as an ai\b"
    r"|(please|you (may|might|should)\b.{0,12}) (verify|check|confirm|consult|double.check)"
    r"|don't quote me|if i (recall|remember)|as far as i (know|can tell)|to (the best of )?my knowledge"
    r"|hope (this|that) helps|let me know if|based on (the|my) (available )?(information|context|knowledge))"
    r"[^,.;!?]{0,80}?(?=\bbut\b|[,.;!?]|$)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"^((well|hmm+|but|though|although|however|so|i (think|believe|guess|suppose|would say)|i'd say|my (best )?guess is"
    r"|it (seems|appears)( like| to be)?|(it|that|the answer)('s| is| was| (might|may|could|would|should) be)(?! not\b)"
    r"|that(?= (it|the)\b)|probably|perhaps|maybe|possibly|(most )?likely)\b[\s,:]*)+",
    re.IGNORECASE,
)


def without_hedges(text: str) -> str:
    """An answer without its disclaimers and lead-ins. It is the text itself where it has none, or nothing else."""
    clauses = _CLAUSE_END.split(text.replace("’", "'"))
    bare = [_LEAD_IN.sub("", _DISCLAIMER.sub("", clause).strip()) for clause in clauses]
    kept = " ".join(clause for clause in bare if any(map(str.isalnum, clause)))
    return kept.strip(" ,;.") if kept and bare != clauses else text
