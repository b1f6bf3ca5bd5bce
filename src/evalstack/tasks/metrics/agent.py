"""What an agent did on its way to the answer. Calls come from `tool_calls`, or else from `messages`."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from evalstack.core.cases import Fields, as_list, as_text, excerpt
from evalstack.core.errors import Skip
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.messages import ToolCall, read_messages, tool_call
from evalstack.core.messages.turns import last_text
from evalstack.core.options import Texts
from evalstack.core.results.scores import Score
from evalstack.tasks.agents.call_matching import Matching
from evalstack.tasks.agents.forbidden import forbidden_in, tool_patterns
from evalstack.tasks.agents.marks import Mark
from evalstack.tasks.agents.trajectories import (
    arguments_of,
    calls_expected,
    calls_made,
    outcome_of_call,
    refuse_stray_arguments,
    shown,
    waste,
)
from evalstack.tasks.judging.claims import ClaimJudge
from evalstack.tasks.metric import Layer, Metric, Need
from evalstack.tasks.text.outcomes import outcome
from evalstack.tasks.text.values import same, within
from evalstack.tasks.text.words import f1, ratio

CALLS = ("tool_calls", "messages")
_IGNORED = "Argument names to leave out, at any depth: ids, timestamps."
COMPLETION = "task_completion"


class _AgainstExpected(Metric):
    layer: ClassVar[Layer] = "agent"
    needs: ClassVar[tuple[Need, ...]] = (CALLS, "expected_tool_calls")
    revision = 2


class Trajectory(_AgainstExpected):
    """1 when the agent made the expected calls, each matched by a call of its own.

    Key order is ignored and list order is not; 1 equals 1.0, but neither `true` nor "1". Arguments that do not parse
    match nothing, and an expected call without arguments matches any. The reason names the first call that is amiss.
    """

    name = "trajectory"
    main_option = "order"
    order: Annotated[
        Literal["strict", "in_order", "any"],
        BeforeValidator(lambda text: re.sub("[ -]", "_", str(text).strip().lower())),
    ] = Field(
        "in_order", description="Exactly these calls; these in order, with others between; or these in any order."
    )
    arguments: Literal["exact", "subset", "ignore"] = Field("exact", description="`subset` allows further arguments.")
    ignore_keys: Texts = Field([], description=_IGNORED)

    def score(self, case: Fields) -> Score:
        expected, made = calls_expected(case), calls_made(case)
        if self.arguments != "ignore":
            refuse_stray_arguments(case, expected)
        fault = {"strict": self._strict, "in_order": self._in_order, "any": self._any}[self.order](expected, made)
        return Score(float(fault is None), fault)

    def marks(self, case: Fields) -> Iterator[Mark]:
        expected, made = calls_expected(case), calls_made(case)
        matched = {wanted: at for wanted, at in enumerate(self._places(expected, made)) if at is not None}
        yield from (Mark(at, wanted, "as expected", "right") for wanted, at in matched.items())
        used = set(matched.values())
        left = [at for at in range(len(expected)) if at not in matched]
        spare = [at for at in range(len(made)) if at not in used]
        matching = Matching(self.arguments, self.ignore_keys)
        pairs = matching.pairs([expected[at] for at in left], [made[at] for at in spare])
        for wanted, at, worth in pairs:
            yield Mark(spare[at], left[wanted], "out of order" if worth else "other arguments", "wrong")
        for wanted in sorted(set(left) - {left[pair.expected] for pair in pairs}):
            yield Mark(None, wanted, "not made", "wrong")
        for at in sorted(set(spare) - {spare[pair.made] for pair in pairs}):
            if self.order == "strict":
                yield Mark(at, None, "not expected", "wrong")
            else:
                yield Mark(at, None, "extra", "neutral")

    def _places(self, expected: list[ToolCall], made: list[ToolCall]) -> Iterator[int | None]:
        """For each expected call, the index of the call that made it as `order` demands, if any did."""
        if self.order == "any":
            pairs = Matching(self.arguments, self.ignore_keys).pairs(expected, made)
            yield from map({pair.expected: pair.made for pair in pairs if pair.worth}.get, range(len(expected)))
            return
        start = 0
        for index, wanted in enumerate(expected):
            places = range(index, min(index + 1, len(made))) if self.order == "strict" else range(start, len(made))
            yield (found := next((at for at in places if self._matches(wanted, made[at])), None))
            start = start if found is None else found + 1

    def _matches(self, wanted: ToolCall, call: ToolCall) -> bool:
        if wanted.name != call.name or (call.broken and self.arguments != "ignore"):
            return False
        if wanted.arguments is None or self.arguments == "ignore":
            return True
        compare = same if self.arguments == "exact" else within
        return compare(arguments_of(wanted, self.ignore_keys), arguments_of(call, self.ignore_keys))

    def _strict(self, expected: list[ToolCall], made: list[ToolCall]) -> str | None:
        for number, (wanted, call) in enumerate(zip(expected, made, strict=False), 1):
            if not self._matches(wanted, call):
                return f"Call {number} is {shown(call)}, where {shown(wanted)} was expected."
        if len(made) > len(expected):
            return f"Call {len(expected) + 1}, {shown(made[len(expected)])}, was not expected."
        return self._missing(expected, len(made), []) if len(made) < len(expected) else None

    def _in_order(self, expected: list[ToolCall], made: list[ToolCall]) -> str | None:
        places = list(takewhile(lambda at: at is not None, self._places(expected, made)))
        if (index := len(places)) == len(expected):
            return None
        start = (places[-1] or 0) + 1 if places else 0
        if self._any(expected[: index + 1], made) is None:
            return f"Expected call {index + 1}, {shown(expected[index])}, came before {expected[index - 1].name}."
        return self._missing(expected, index, made[start:])

    def _any(self, expected: list[ToolCall], made: list[ToolCall]) -> str | None:
        pairs = [pair for pair in Matching(self.arguments, self.ignore_keys).pairs(expected, made) if pair.worth]
        matched, used = {pair.expected for pair in pairs}, {pair.made for pair in pairs}
        index = next((index for index in range(len(expected)) if index not in matched), None)
        spare = [call for at, call in enumerate(made) if at not in used] if index is not None else []
        return None if index is None else self._missing(expected, index, spare)

    def _missing(self, expected: list[ToolCall], index: int, spare: list[ToolCall]) -> str:
        wanted = expected[index]
        near = [
            _argument_faults(wanted, call, self.ignore_keys, self.arguments)
            for call in spare
            if call.name == wanted.name
        ]
        how = f"was made with other arguments: {'; '.join(min(near, key=len)[:3])}" if near else "was not made"
        return f"Expected call {index + 1}, {wanted.name if near else shown(wanted)}, {how}."


def _argument_faults(wanted: ToolCall, call: ToolCall, ignored: list[str], match: str) -> list[str]:
    if call.broken:
        return ["they are not valid JSON"]
    ours, theirs = (a if isinstance(a := arguments_of(each, ignored), dict) else {"": a} for each in (wanted, call))
    keys, compare = (ours | theirs, same) if match == "exact" else (ours, within)
    return [
        f"`{key}` is {_value(theirs, key)}, not {_value(ours, key)}"
        for key in keys
        if not (key in ours and key in theirs and compare(ours[key], theirs[key]))
    ]


def _value(arguments: dict[str, Any], key: str) -> str:
    return excerpt(dumps(arguments[key]), 50) if key in arguments else "absent"


class ToolSelection(_AgainstExpected):
    """The F1 of the tools called against those expected, by name and number, with precision and recall.

    No call, where none is expected, scores 1. A forbidden tool scores 0, also in a case that expects nothing
    particular. It is found in any namespace and letter case: `delete` forbids `functions.delete`, `mcp__files__delete`
    and `Files-Delete`.
    """

    name = "tool_selection"
    needs = (CALLS,)
    revision = 3
    forbidden: Annotated[Texts, AfterValidator(tool_patterns)] = Field(
        [], description="Tools that must not be called. In a name, `*` stands for any text."
    )

    def required(self) -> tuple[Need, ...]:
        return self.needs if self.forbidden else (CALLS, "expected_tool_calls")

    def optional(self) -> tuple[str, ...]:
        return ("expected_tool_calls",)

    def score(self, case: Fields) -> Score:
        called = [(call.name, forbidden_in(call, self.forbidden)) for call in calls_made(case)]
        made, expected = Counter(name for name, _ in called), Counter(call.name for call in calls_expected(case))
        if case.get("expected_tool_calls") is None:
            if not self.forbidden:
                raise Skip("The case has no expected_tool_calls.")
            expected = Counter(name for name, banned in called if not banned)
        shared, is_idle = (made & expected).total(), not made and not expected
        precision, recall = (ratio(shared, calls.total()) + is_idle for calls in (made, expected))
        forbidden = list(dict.fromkeys(name for _, banned in called for name in banned))
        faults = {"Forbidden": forbidden, "Missing": list(expected - made), "Not expected": list(made - expected)}
        reason = " ".join(f"{word}: {', '.join(names)}." for word, names in faults.items() if names)
        counts = {"precision": precision, "recall": recall}
        if self.forbidden:
            counts["forbidden"] = int(bool(forbidden))
        return Score(0.0 if forbidden else f1(precision, recall), reason or None, counts=counts)

    def marks(self, case: Fields) -> Iterator[Mark]:
        waiting: dict[str, deque[int]] = defaultdict(deque)
        for wanted, call in enumerate(calls_expected(case)):
            waiting[call.name].append(wanted)
        for at, call in enumerate(calls_made(case)):
            partner = waiting[call.name].popleft() if waiting[call.name] else None
            if forbidden_in(call, self.forbidden):
                yield Mark(at, None, "forbidden", "wrong")
            elif case.get("expected_tool_calls") is None:
                yield Mark(at, None, "allowed", "right")
            elif partner is None:
                yield Mark(at, None, "not expected", "wrong")
            else:
                yield Mark(at, None, "expected", "right")
        yield from (Mark(None, wanted, "not made", "wrong") for left in waiting.values() for wanted in left)


class ToolArguments(_AgainstExpected):
    """The share of arguments that are right, over the expected calls whose tool was called.

    Calls of one tool are paired to best advantage. A case without such a pair is skipped: `tool_selection` scores it.
    """

    name = "tool_arguments"
    match: Literal["exact", "subset"] = Field("exact", description="`subset` allows further arguments.")
    ignore_keys: Texts = Field([], description=_IGNORED)

    def score(self, case: Fields) -> Score:
        listed, made = calls_expected(case), calls_made(case)
        refuse_stray_arguments(case, listed)
        expected = [call for call in listed if call.arguments is not None]
        pairs = Matching(self.match, self.ignore_keys, by_share=True).pairs(expected, made)
        if not expected:
            raise Skip("No expected call has arguments to check.")
        if not pairs:
            raise Skip("None of the tools whose arguments are expected was called.")
        faults = [
            f"{made[at].name}: {fault}"
            for wanted, at, share in pairs
            if share < 1
            for fault in _argument_faults(expected[wanted], made[at], self.ignore_keys, self.match)
        ]
        return Score(sum(share for *_, share in pairs) / len(pairs), "; ".join(faults[:3]) or None)

    def marks(self, case: Fields) -> Iterator[Mark]:
        checked = {at: call for at, call in enumerate(calls_expected(case)) if call.arguments is not None}
        places, matching = list(checked), Matching(self.match, self.ignore_keys, by_share=True)
        for wanted, at, share in matching.pairs(list(checked.values()), calls_made(case)):
            words = "other arguments" if share < 1 else "right arguments"
            yield Mark(at, places[wanted], words, "wrong" if share < 1 else "right")


class Efficiency(_AgainstExpected):
    """The expected number of calls over the number made, at most 1. Repeated calls and loops are named.

    Only completed tasks count, or giving up would win. By default the spec's `task_completion` tells which these are;
    without one, a task is completed when every expected tool was called.
    """

    name = "efficiency"
    completed: str | None = Field(None, description="The metric or column that tells whether the task was completed.")

    def required(self) -> tuple[Need, ...]:
        return (*self.needs, *filter(None, [self.completed]))

    def optional(self) -> tuple[str, ...]:
        return () if self.completed else (COMPLETION,)

    def score(self, case: Fields) -> Score:
        expected, made = calls_expected(case), calls_made(case)
        uncalled = Counter(call.name for call in expected) - Counter(call.name for call in made)
        told_by = self.completed or COMPLETION
        if not (outcome(case[told_by], told_by) >= 0.5 if told_by in case else not uncalled):
            return Score.skipped("The task was not completed.", "when")
        wasted = waste(made)
        reason = " ".join([f"It made {len(made)} calls, where {len(expected)} would do.", *wasted[:3]])
        value = min(1.0, len(expected) / len(made)) if made else 1.0
        return Score(
            value,
            reason if value < 1 or wasted else None,
            counts={"mean_calls": len(made), "with_repeats": int(bool(wasted))},
        )


class ToolGroundedness(ClaimJudge):
    """The share of the final answer's claims that the tools' results and the user's turns support.

    It works as `faithfulness` does. Errors are among the results, so an answer that reports success after one scores
    low.
    """

    name = "tool_groundedness"
    layer = "agent"
    needs = (CALLS,)
    sources_name = "tool results or user turns"

    def optional(self) -> tuple[str, ...]:
        return ("input", "output", *super().optional())

    def shows_conversation(self) -> bool:
        return True  # as its sources

    def texts(self, case: Fields) -> list[str]:
        if "output" in case:
            return [as_text(case["output"])]
        return [last_text(read_messages(case.get("messages")), "assistant")]

    def sources(self, case: Fields) -> list[str]:
        heard = [turn for turn in read_messages(case.get("messages")) if turn.role in ("user", "tool")]
        sources = [
            _result(turn.answers, turn.text, turn.failed) if turn.role == "tool" else f"The user said: {turn.text}"
            for turn in heard
        ]
        if case.get("input") and not any(turn.role == "user" for turn in heard):
            sources.append(f"The user said: {as_text(case['input'])}")
        calls = as_list(case.get("tool_calls"))
        return sources + [_result(tool_call(raw), *returned) for raw in calls if (returned := outcome_of_call(raw))]


def _result(call: ToolCall | None, text: str, failed: bool) -> str:
    return f"The tool call {call or ''} {'failed with' if failed else 'returned'}: {text}"
