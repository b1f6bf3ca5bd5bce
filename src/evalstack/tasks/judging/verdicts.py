"""The verdict in a judge's answer. It is taken only where it is the judge's own, and the only one."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from evalstack.core import limits
from evalstack.core.cases import as_text
from evalstack.models.gateway import Unreadable
from evalstack.tasks.judging.replies import Answer, objects_in
from evalstack.tasks.text.json_spans import Span
from evalstack.tasks.text.outcomes import as_truth

T = TypeVar("T")

_LONGEST_BARE_VERDICT = 30
_PASS_OR_FAIL = re.compile(r"\W*(pass|fail)(ed|es|s)?\W*", re.IGNORECASE)
# The names under which a judge may state its verdict once more.
_OTHER_NAMES = (
    *("verdict", "grade", "rating", "decision", "judgment", "judgement", "final", "overall"),
    *("correction", "corrected", "revised", "final_score", "final_verdict", "corrected_score", "revised_score"),
)
_NAMES_OF_ANY_RESULT = ("result", "outcome", "answer", "conclusion", "assessment", "evaluation", "update", "edit")
_NAMES_OF_A_PASS = ("pass", "passed", "passes")
_NAMES_OF_A_FAILURE = ("fail", "failed", "fails")
_WORD = re.compile(r"\w")
_MARKUP = re.compile(r"<[^<>\n]{1,30}>|```\w*|\Ajson\b")
_ENDS_IN_MID_SENTENCE = re.compile(r"(?<!`json)(?<!^json)(?<=\w)[ \t,(]*[\"'`“‘]?\Z")
_ONE_WORD_REMARK = re.compile(r"[ *]{0,9}[-–(,;:][ *]{0,9}(\w+)[ *\r]{0,9}(?:[.,;)](?!\d)|or\b|$)", re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=lambda pairs: _unambiguous(pairs))


@dataclass(frozen=True)
class Verdict(Generic[T]):
    """A judge's decision, with its reason."""

    value: T
    written: Any  # as the judge gave it
    reason: str


@dataclass(frozen=True)
class _Candidate:
    """One place in an answer that gives a verdict."""

    written: Any
    reason: str
    is_set_off: bool  # in a block quote, or in the middle of a sentence
    is_repeated: bool  # the judged text gives the same, so the judge may only have copied it


def own_list(key: str, answer: Answer) -> list[Any]:
    """The list that a JSON object in the answer gives under `key`. Raises Unreadable."""
    candidates = list(_in_objects(key, answer, list(objects_in(answer.text, _DECODER))))
    listed = _only_own(key, candidates, lambda written: written).value if candidates else None
    if not isinstance(listed, list):
        raise Unreadable(f"The reply has no list `{key}`.")
    return listed


def own_choice(key: str, answer: Answer, value_of: Callable[[Any], T]) -> Verdict[T]:
    """A verdict given in JSON, in a line such as `Score: 4`, or alone. Raises Unreadable.

    `value_of` raises ValueError for what is no allowed choice.
    """
    spans = list(objects_in(answer.text, _DECODER))
    candidates = [*_in_objects(key, answer, spans), *_in_lines(key, answer, _outside(answer.text, spans))]
    if not candidates and len(answer.text) <= _LONGEST_BARE_VERDICT:
        # Before we see a reply, its thoughts may have been cut off at a tag that they only quoted.
        candidates = [_Candidate(answer.text, "", is_set_off=False, is_repeated=answer.judged.holds_end_of_thoughts)]
    if not candidates:
        raise Unreadable(f"The reply has no `{key}`.")
    try:
        verdict = _only_own(key, candidates, value_of)
    except ValueError as error:
        raise Unreadable(f"The reply has no usable `{key}`: {error}") from None
    if any(value != verdict.value for value in _restated(key, answer, spans, value_of)):
        raise Unreadable(f"The reply's `{key}` contradicts another verdict that it gives.")
    return verdict


def _restated(key: str, answer: Answer, spans: list[Span], value_of: Callable[[Any], T]) -> Iterator[T]:
    """The allowed choices that the answer adds, as in `Score: 1 - fail` or `Verdict: fail`, and does not quote."""
    prose = _outside(answer.text, spans)
    for found in _labelled(key).finditer(prose):
        if (remark := _ONE_WORD_REMARK.match(prose, found.end(1))) and not answer.judged.gives(key, found[1]):
            with suppress(ValueError):
                yield value_of(remark[1])
    folded = answer.text.casefold()
    for name in (*_OTHER_NAMES, *_NAMES_OF_ANY_RESULT, *_NAMES_OF_A_PASS, *_NAMES_OF_A_FAILURE):
        if name not in folded:
            continue
        for each in (*_in_objects(name, answer, spans), *_in_lines(name, answer, prose)):
            if not (each.is_set_off and each.is_repeated) and (written := _as_verdict(name, each)) is not None:
                with suppress(ValueError):
                    yield value_of(written)


def _as_verdict(name: str, stated: _Candidate) -> Any:
    """None where it is about something else, as in `Result: 4` of a sum or `Passed: 3` of some tests."""
    if name in _NAMES_OF_ANY_RESULT:
        word = _PASS_OR_FAIL.fullmatch(as_text(stated.written))
        return word[1] if word and not stated.is_repeated else None
    if name in _OTHER_NAMES:
        return stated.written
    truth = as_truth(stated.written)
    return None if truth is None else "pass" if truth == (name in _NAMES_OF_A_PASS) else "fail"


def _only_own(key: str, candidates: list[_Candidate], value_of: Callable[[Any], T]) -> Verdict[T]:
    """What is both set off and in the judged text is a quotation. All else must agree, and one be neither."""
    rivals = [each for each in candidates if not (each.is_set_off and each.is_repeated)]
    values = [value_of(each.written) for each in rivals]
    if any(value != values[0] for value in values):
        raise Unreadable(f"The reply gives more than one `{key}`.")
    if not (own := [each for each in rivals if not (each.is_set_off or each.is_repeated)]):
        raise Unreadable(f"The reply's `{key}` may only be a quotation. It needs one of its own, in its own words.")
    return Verdict(values[0], own[0].written, own[0].reason)


def _in_objects(key: str, answer: Answer, spans: list[Span]) -> Iterator[_Candidate]:
    text, judged = answer.text, answer.judged
    unread = _outside(text, spans).partition("{")[2]
    if re.search(rf"""["']{key}["']\s*:""", unread, re.IGNORECASE):
        raise Unreadable(f"The JSON that gives the reply's `{key}` is not valid.")
    for content, start, end in _within_limit(key, [span for span in spans if key in span.content]):
        before, after = text[:start], text[end:]
        is_whole_reply = not answer.is_cut_in_doubt and not _has_words(before + after)
        is_followed = _has_words(before) and _has_words(after.partition("\n")[0])
        line = before.rpartition("\n")[2]
        yield _Candidate(
            content[key],
            as_text(content.get("reason") or content.get("reasoning")),
            is_set_off=is_followed or _is_block_quote(line) or bool(_ENDS_IN_MID_SENTENCE.search(line)),
            # A whole reply with a reason of its own is no copy, even where it agrees with the judged text.
            is_repeated=judged.gives(key, content if is_whole_reply else content[key]),
        )


def _in_lines(key: str, answer: Answer, text: str) -> Iterator[_Candidate]:
    for found in _within_limit(key, list(_labelled(key).finditer(text))):
        line = text[: found.start(1)].rpartition("\n")[2]
        yield _Candidate(found[1], answer.prose, _is_block_quote(line), answer.judged.gives(key, found[1]))


def _within_limit(key: str, places: list[T]) -> list[T]:
    if len(places) > limits.VERDICTS_IN_A_REPLY:
        raise Unreadable(f"The reply gives `{key}` more than {limits.VERDICTS_IN_A_REPLY} times.")
    return places


@cache
def _labelled(key: str) -> re.Pattern[str]:
    return re.compile(
        r"(?:^|(?<=[.!?])\s)[ \t*#>-]{0,9}"  # at the start of a line or a sentence
        r"(?:(?:correction|actually|wait)[:,][ *]{1,9})?(?:my )?(?:final |overall |corrected |revised |updated )?"
        rf"{key}[ *]{{0,9}}[:=][ *]{{0,9}}"
        r"([^\s*].{0,59}?)[ *\r]{0,9}"
        r"(?:[.,;:](?!\d)| [-–(](?! ?\d)|(?<=\d)\)|$)"  # up to a remark, but not to the rest of a number or a range
        r"(?! ?(?<![.)] )(?:(?:only )?if|unless|or|out of)\b)",  # nor to what makes the verdict another
        re.IGNORECASE | re.MULTILINE,
    )


def _outside(text: str, spans: list[Span]) -> str:
    """The text without its objects, whose strings are no lines of the answer."""
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return "\n".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _has_words(text: str) -> bool:
    return bool(_WORD.search(_MARKUP.sub("", text)))


def _is_block_quote(line: str) -> bool:
    return line.lstrip(" \t-*").startswith(">")


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.strip().lower(), value) is not value and found[key.strip().lower()] != value:
            raise Unreadable(f"The reply gives more than one `{key}`.")
    return found
