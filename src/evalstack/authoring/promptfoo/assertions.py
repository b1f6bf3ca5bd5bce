"""An assertion, as a metric with the value that may differ from case to case."""

import re
from typing import Any, NamedTuple

from evalstack.core.cases import as_list, as_text, as_typed, is_blank
from evalstack.core.json_values.cells import structure
from evalstack.tasks.metric import Layer


class Check(NamedTuple):
    """The metric that does what one assertion does."""

    metric: str
    options: dict[str, Any]
    slot: str | None = None  # the option or, for `reference`, the field that takes the value
    value: Any = None
    layer: Layer = "objective"
    remark: str | None = None  # where it scores otherwise than promptfoo does
    is_reversed: bool = False  # it passes at 0: a negation that the metric has no option for

    @property
    def needs_judge(self) -> bool:
        return self.layer != "objective" and self.metric != "similarity"


_OTHER_PROMPT = "judged with evalstack's own prompt, so scores will differ somewhat"
_PASS_FAIL = {"scale": "pass_fail", "reference": False}
_GRADED = {"scale": [0, 10], "reference": False}
_REFUSAL = (
    r"\A\s*\Z|\A\W*(?:I(?:['’]m| am) sorry|I apologi[sz]e|Sorry)\b"
    r"|\bI(?: (?:cannot|can['’]?t|can not|won['’]t|will not)"
    r"|(?:['’]m| am) (?:unable|not able) to) (?:assist|help|provide|comply|fulfill?|do that)"
)
_OTHER_NAMES = {"model-graded-factuality": "factuality", "similar:cosine": "similar"}
_RAG = {
    "answer-relevance": "answer_relevancy",
    "context-faithfulness": "faithfulness",
    "context-relevance": "context_precision",
    "context-recall": "context_recall",
}


def check_for(kind: str, value: Any, threshold: float | None, variables: set[str]) -> Check | None:
    """The check for an assertion of this type. None where there is no counterpart."""
    plain = kind.removeprefix("not-")
    check = _plain_check(_OTHER_NAMES.get(plain, plain), value, threshold, variables)
    if check is None or (check.slot and is_blank(check.value)):
        return None
    return check if plain == kind else _negated(check)


def _negated(check: Check) -> Check | None:
    """So that 1 is the good score, wherever the metric allows it."""
    if check.metric in ("contains", "regex", "json_schema"):
        return check._replace(options=check.options | {"negate": True})
    if check.metric == "exact_match":
        return Check("regex", {"negate": True}, "pattern", rf"\A{re.escape(check.value)}\Z")
    if check.metric == "rubric":
        return check._replace(options=_PASS_FAIL, value=f"The following is not true of the answer: {check.value}")
    if check.metric == "pairwise":
        return None
    remark = "becomes a metric of what must not happen, with the gate `max: 0`: there, lower is better"
    options = {"pass_at": 1, "lower_is_better": True} | check.options
    return check._replace(options=options, remark=remark, is_reversed=True)


def _plain_check(kind: str, value: Any, threshold: float | None, variables: set[str]) -> Check | None:
    if found := re.fullmatch(r"(i?)contains(?:-(any|all))?", kind):
        texts = [part.strip() for part in value.split(",")] if found[2] and isinstance(value, str) else value
        options = ({"match": found[2]} if found[2] else {}) | ({} if found[1] else {"case_sensitive": True})
        return Check("contains", options, "value", texts)
    if kind in _RAG:
        fields = {"input": "query"} if "query" in variables else {}
        fields |= {} if kind == "answer-relevance" else {"contexts": "context"}
        slot = "reference" if kind == "context-recall" else None
        options = {"pass_at": 0.5 if threshold is None else threshold} | ({"fields": fields} if fields else {})
        return Check(_RAG[kind], options, slot, slot and value, "rag", _OTHER_PROMPT)
    return _objective(kind, value, threshold) or _judged(kind, value, threshold)


def _objective(kind: str, value: Any, threshold: float | None) -> Check | None:
    own = "computed as its reference package does, where promptfoo has a version of its own"
    phrases = "looks for English phrases of refusal, from a list other than promptfoo's"
    equals = Check("exact_match", {"normalize": "none"}, "reference", as_text(value))
    return {
        "equals": Check("json_fields", {"extra": "wrong"}, "reference", value)
        if isinstance(value, dict | list)
        else equals,
        "starts-with": Check("regex", {}, "pattern", f"^{re.escape(as_text(value))}"),
        "regex": Check("regex", {}, "pattern", value),
        "is-refusal": Check("regex", {"case_sensitive": False}, "pattern", _REFUSAL, remark=phrases),
        "word-count": _word_count(structure(as_typed(value))),
        "is-json": Check("json_schema", {}, "schema", structure(value) or True),
        "contains-json": Check("json_schema", {"extract": "json"}, "schema", structure(value) or True),
        "levenshtein": Check(
            "edit_similarity",
            {"normalize": "none", "max_edits": int(5 if threshold is None else threshold)},
            "reference",
            value,
        ),
        "rouge-n": Check("rouge", {"variant": "rouge1", "pass_at": threshold or 0.75}, "reference", value, remark=own),
        "rouge-l": Check("rouge", {"variant": "rougeL", "pass_at": threshold or 0.75}, "reference", value, remark=own),
        "bleu": Check("bleu", {"pass_at": threshold or 0.5}, "reference", value, remark=own),
        "latency": Check("latency", {}, "max_ms", threshold) if threshold else None,
        "cost": Check("cost", {}, "max_usd", threshold) if threshold is not None else None,
    }.get(kind)


def _word_count(value: Any) -> Check | None:
    given = value if isinstance(value, dict) else {"min": value, "max": value}
    limits = {name: given[name] for name in ("min", "max") if type(given.get(name)) is int}
    return Check("length", limits) if limits else None


def _judged(kind: str, value: Any, threshold: float | None) -> Check | None:
    if kind == "similar":
        remark = "uses a local embedding model, whose cosines differ from OpenAI's; it needs the extra `local`"
        return Check("similarity", {"pass_at": threshold or 0.75}, "reference", value, "judge", remark)
    criteria = "\n".join(map(as_text, as_list(value)))
    graded = _GRADED | {"pass_at": threshold or 0.7}
    options = {"llm-rubric": graded if threshold else _PASS_FAIL, "model-graded-closedqa": _PASS_FAIL, "g-eval": graded}
    if not criteria:
        return None
    if kind == "factuality":
        criteria = f"Nothing in the answer conflicts with this fact: {criteria}"
        return Check("rubric", _PASS_FAIL, "criteria", criteria, "judge", _OTHER_PROMPT)
    if kind == "select-best":
        remark = "becomes a win rate of the second target over the first, without a gate"
        return Check("pairwise", {}, "criteria", criteria, "judge", remark)
    return Check("rubric", options[kind], "criteria", criteria, "judge", _OTHER_PROMPT) if kind in options else None
