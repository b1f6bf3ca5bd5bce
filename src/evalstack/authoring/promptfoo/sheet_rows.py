"""A row of a CSV file or a workbook, as a test."""

import re
from typing import Any

_TYPES = (
    r"equals|i?contains(?:-(?:any|all|json|html|sql|xml))?|starts-with|regex|word-count|levenshtein|latency|cost"
    r"|is-(?:json|html|sql|xml|refusal|valid-[a-z-]+)|rouge-[nls]|bleu|gleu|meteor|perplexity(?:-score)?|pi"
    r"|similar(?::(?:cosine|dot|euclidean))?|(?:llm|search|agent)-rubric|g-eval|factuality|model-graded-[a-z]+"
    r"|(?:answer|conversation)-relevance|context-(?:faithfulness|recall|relevance)|select-best|max-score"
    r"|classifier|moderation|guardrails|finish-reason|tool-call-f1|skill-used|trace-[a-z-]+|trajectory:[a-z-]+"
    r"|python|ruby|javascript|webhook|(?:grade|fn|eval)(?=:)"
)
_CELL = re.compile(rf"(?P<type>(?:not-)?(?:{_TYPES}))(?:\((?P<threshold>\d*\.?\d+)\))?(?::(?P<value>.*))?", re.DOTALL)
_OLDER_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_CODE_FILE = re.compile(r"file://.+\.(?:(?P<python>py)|[cm]?js|ts)(?::\w+)?")


def as_test(row: dict[str, str]) -> dict[str, Any]:
    """A row as a test: its columns that start with `__` hold assertions and settings, and the others variables."""
    cells = {name.strip(): str(cell) for name, cell in row.items()}  # YAML has no form for a workbook's kind of text
    special = {name[2:]: cell for name, cell in cells.items() if name.startswith("__") and cell.strip()}
    named = {"metric": special.pop("metric")} if "metric" in special else {}
    expected = [special.pop(name) for name in list(special) if name.startswith("expected")]
    metadata = {name.partition(":")[2]: special.pop(name) for name in list(special) if name.startswith("metadata:")}
    return special | {
        "vars": {name: cell for name, cell in cells.items() if not name.startswith("__")},
        "assert": [_assertion(cell) | named for cell in expected],
        "metadata": metadata,
    }


def _assertion(cell: str) -> dict[str, Any]:
    if code := _CODE_FILE.fullmatch(cell.strip()):
        return {"type": "python" if code["python"] else "javascript"}
    if not (found := _CELL.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell}
    kind = _OLDER_NAMES.get(found["type"], found["type"])
    threshold = float(found["threshold"]) if found["threshold"] else 0.8 if kind.endswith("similar") else None
    return {"type": kind, "value": (found["value"] or "").strip() or None, "threshold": threshold}
