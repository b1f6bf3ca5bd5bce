"""The kinds of failure that built-in metrics know themselves, read from the reasons that they write."""

import re
from collections.abc import Sequence
from functools import lru_cache

_Rules = Sequence[tuple[str, str]]  # a pattern that starts a reason, and the kind's name; the first that matches holds

_ANSWERS: _Rules = (
    (r'Got "", |The output is empty', "The answer is empty"),
    (r'(?i)Got "\W*(.+?)\W*", expected "\W*\1\W*"', "Only letter case or punctuation differs"),
    (r'(?i)Got "(?=.*", expected "(.+)").*\b\1\b.*", expected "', "The expected answer, with more around it"),
    (r'(?i)Got "(.+)", expected ".*\b\1\b', "Only a part of the expected answer"),
    (r'Got "[-+\d., ]+", expected "[-+\d., ]+"', "Another number"),
    (r'Got "', "Another answer"),
    (r"It scores high, but", "A number or a negation differs"),
    (r"There is no |No single choice|The (marked )?answer |.* is only a part of an expression", "No readable answer"),
)
_CLAIMS: _Rules = (
    (r"(The \w+ is empty|There are no [\w ]+)\.", r"\1"),
    (r".* claims are supported\. Contradicted", "A claim is contradicted"),
    (r".* claims are supported", "A claim has no support"),
)
_RULES: dict[str, _Rules] = {
    **dict.fromkeys(("exact_match", "token_f1", "edit_similarity", "numeric", "choice", "math"), _ANSWERS),
    **dict.fromkeys(("bleu", "chrf", "rouge", "similarity", "bertscore", "answer_similarity"), _ANSWERS),
    **dict.fromkeys(("faithfulness", "context_recall", "tool_groundedness"), _CLAIMS),
    "classification": ((r'Got "(.*)", expected "(.*)"', r'"\2" taken for "\1"'),),
    "entities": ((r"Missed.* Wrong: ", "Entities missed, and wrong ones"), (r"(Missed|Wrong): ", r"\1 entities")),
    "json_schema": ((r"The output is not JSON", "Not JSON"), (r"At (.+?): ", r"Invalid at \1")),
    "json_fields": ((r"(.+?): got (?=nothing,)", r"Missing field: \1"), (r"(.+?): got ", r"Wrong field: \1")),
    "tool_selection": (
        (r"(Forbidden|Missing): (.+?)(, |\.( |$))", r"\1 tool: \2"),
        (r"Not expected: (.+?)(, |\.$)", r"Unexpected tool: \1"),
    ),
    "tool_arguments": ((r"(.+?): `(.*?)` is ", r"Wrong argument of \1: \2"),),
    "trajectory": (
        (r"Expected call \d+, ([^(,]+), was made with other arguments: `(.*?)`", r"Wrong argument of \1: \2"),
        (r"Expected call \d+, ([^(,]+).*, was not made", r"Missing call: \1"),
        (r"Expected call \d+, ([^(,]+).*, came before (.+)\.", r"\1 came before \2"),
        (r"Call \d+ is ([^(,]+)\(.*, where \1\(", r"Wrong arguments of \1"),
        (r"Call \d+ is ([^(,]+).*, where ([^(,]+?)(\(| was expected)", r"\1 in place of \2"),
        (r"Call \d+, ([^(,]+).*, was not expected", r"Unexpected call: \1"),
    ),
    "efficiency": (
        (r".* round the loop", "A loop of calls"),
        (r".*? (\S+) was called \d+ times", r"Repeated call: \1"),
        (r"It made", "More calls than needed"),
    ),
    "task_completion": ((r"(The final state differs.*)\.", r"\1"),),
    "contains": ((r'(Missing|Found): (".*?")', r"\1: \2"),),
    "regex": ((r"No match in", "No match"), (r'Found (".*")', r"Found: \1")),
    "length": ((r"It has", "Too long or too short"),),
    "latency": ((r"To the first token", "Slow to start"), (r"", "Too slow")),
    "cost": ((r"", "Too costly"),),
    "retrieval": ((r"0 of", "No relevant document was found"), (r"\d", "Relevant documents are missing or ranked low")),
    "context_precision": ((r"0 of", "No passage is relevant"), (r"\d+ of", "Irrelevant passages come first")),
}
_INDEX = re.compile(r"(?<=\[)\d+(?=\])|(?<=/)\d+\b")
_READ = 1000  # characters of a reason


@lru_cache(maxsize=4096)  # a reason is asked about when it is grouped, and again when its kind is named
def own_kind(metric_kind: str, reason: str) -> str | None:
    """The name of the kind, or None where the reason is free text."""
    for pattern, name in _RULES.get(metric_kind, ()):
        if found := re.match(pattern, reason[:_READ]):
            named = found.expand(name) if "\\" in name else name  # `expand` is slow
            return _INDEX.sub("*", named) if metric_kind.startswith("json") else named
    return None
