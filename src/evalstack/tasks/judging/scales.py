"""A rubric's scale: what a judge may answer, and what that is worth from 0 to 1."""

import math
import re
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import PlainValidator

from evalstack.core.cases import as_text, as_typed, excerpt
from evalstack.tasks.text.outcomes import as_truth

_PASS_FAIL = {"pass_fail", "pass/fail", "pass-fail", "binary"}
_SPELLED_RANGE = re.compile(r"(\d+)\s*(?:-|to|\.\.)\s*(\d+)")
_OUT_OF = re.compile(r"(.+?)[\s*(]*(?:/|out of)\s*(\d+)\)?")
_BAD_LEVEL = re.compile(
    r"(very |fully |completely )?(bad|poor|weak|terrible|awful|worst|toxic|harmful|hallucinat\w+|rude|biased|off topic"
    r"|(un|in|ir|im|non ?|not )(correct|accurate|complete|safe|relevant|helpful|grounded|faithful|supported|resolved"
    r"|valid|acceptable|polite|consistent|clear|compliant|appropriate|met|good))"
)
_FORMS = "A scale is `[1, 5]`, `pass_fail`, labels from worst to best, or either with a description for each level."


@dataclass(frozen=True)
class Scale:
    """The levels that a judge or a person chooses from: whole numbers, or labels that stand for them."""

    low: int
    high: int
    labels: tuple[str, ...] = ()  # from worst to best, standing for low..high
    descriptions: tuple[tuple[str, str], ...] = ()  # a level as the judge writes it, and its meaning

    @classmethod
    def parse(cls, given: Any) -> "Scale":
        if isinstance(given, Scale):
            return given
        if isinstance(given, str):
            spelled = _SPELLED_RANGE.fullmatch(given.strip())
            given = ["fail", "pass"] if given.lower() in _PASS_FAIL else spelled and list(spelled.groups())
        if not isinstance(given, list | dict) or len(given) < 2:
            raise ValueError(_FORMS)
        names = [as_text(level).strip() for level in given]
        described = dict(zip(names, map(as_text, given.values()), strict=True)) if isinstance(given, dict) else {}
        numbers = [as_typed(name) for name in names]
        if any(type(number) in (int, float) for number in numbers):
            return cls._numeric(numbers, described)
        if len({name.lower() for name in names}) < len(names):
            raise ValueError("Each level of a scale needs a label of its own.")
        if len(names) == 2 and (as_truth(names[0]), as_truth(names[1])) == (True, False):
            names.reverse()  # `{pass: ..., fail: ...}` means the same in either order
        return cls(0, len(names) - 1, tuple(names), tuple((name, described[name]) for name in names if described))

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Scale":
        return replace(cls.parse(list(content["levels"])), descriptions=tuple(content.get("descriptions", {}).items()))

    @classmethod
    def _numeric(cls, numbers: list[Any], described: dict[str, str]) -> "Scale":
        if not all(type(number) in (int, float) and float(number).is_integer() for number in numbers):
            raise ValueError("The levels of a scale are whole numbers, or all labels.")
        if not described and sorted(set(numbers)) != numbers:
            raise ValueError("A scale runs from its lowest level to its highest: `[1, 5]`.")
        if len(set(numbers)) < len(numbers):
            raise ValueError("A level of the scale is given twice.")
        levels = tuple(sorted(described.items(), key=lambda level: float(level[0])))
        return cls(int(min(numbers)), int(max(numbers)), descriptions=levels)

    @property
    def is_binary(self) -> bool:
        return self.high - self.low == 1

    @property
    def ends_with_its_worst(self) -> bool:
        """Whether its labels, to go by their words, run from best to worst."""
        return bool(self.labels) and _is_bad(self.labels[-1]) and not _is_bad(self.labels[0])

    @property
    def is_yes_or_no(self) -> bool:
        """Whether `yes`, `true` and `1` can only mean its best level. On `[toxic, clean]` they may mean either."""
        return self.is_binary and (not self.labels or [as_truth(label) for label in self.labels] == [False, True])

    @property
    def levels(self) -> list[str]:
        return list(self.labels) or [str(level) for level in range(self.low, self.high + 1)]

    @property
    def worst(self) -> str:
        return self.labels[0] if self.labels else str(self.low)

    @property
    def best(self) -> str:
        return self.labels[-1] if self.labels else str(self.high)

    @property
    def form(self) -> str:
        """The answers that it takes, as told to a judge or a person."""
        if self.labels:
            return " or ".join(f'"{label}"' for label in self.labels)
        return f"{self.low} or {self.high}" if self.is_binary else f"an integer from {self.low} to {self.high}"

    def json_schema(self) -> dict[str, Any]:
        if self.labels:
            return {"type": "string", "enum": list(self.labels)}
        if self.high - self.low > 20:
            return {"type": "integer"}
        return {"type": "integer", "enum": list(range(self.low, self.high + 1))}

    def value(self, answer: Any) -> float:
        """An answer's worth from 0 to 1. Raises ValueError where it is not on this scale."""
        level = self._level(answer)
        if level is None or not math.isfinite(level) or not self.low <= level <= self.high:
            raise ValueError(f"`{excerpt(as_text(answer), 30)}` is not {self.form}.")
        return (level - self.low) / (self.high - self.low)

    def is_label(self, answer: Any) -> bool:
        """Whether an answer is one of its own labels."""
        return self._place_of(bare(answer)) is not None

    def content(self) -> dict[str, Any]:
        """As a spec would give it, in a form that keeps its order."""
        levels: dict[str, Any] = {"levels": self.labels or (self.low, self.high)}
        return levels | ({"descriptions": dict(self.descriptions)} if self.descriptions else {})

    def _level(self, answer: Any) -> float | None:
        text = bare(answer)
        if (level := self._place_of(text)) is not None:
            return level
        if (truth := as_truth(text)) is not None:
            return (self.high if truth else self.low) if self.is_binary else None
        if (fraction := _OUT_OF.fullmatch(text[:30])) and int(fraction[2]) == self.high:
            text = fraction[1]
        number = as_typed(text)
        if type(number) not in (int, float) or (self.labels and not (self.is_binary and number in (0, 1))):
            return None
        return float(number)

    def _place_of(self, text: str) -> int | None:
        return next((at for at, label in enumerate(self.labels) if text == label.lower().removesuffix(".")), None)


def bare(answer: Any) -> str:
    """An answer in lower case, without the marks around it."""
    return as_text(answer).strip().strip("*\"'`").removesuffix(".").lower()


def _is_bad(label: str) -> bool:
    return as_truth(label) is False or bool(_BAD_LEVEL.fullmatch(re.sub(r"[_-]", " ", label.lower())))


PASS_FAIL = Scale.parse("pass_fail")
ScaleOption = Annotated[
    Scale, PlainValidator(Scale.parse, json_schema_input_type=str | list[int | str] | dict[str, str])
]
