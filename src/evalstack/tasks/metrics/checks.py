"""Rules that an output keeps or breaks. None needs a reference."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from evalstack.core.cases import Fields, as_list, as_text, as_typed, excerpt, is_blank, references
from evalstack.core.errors import CaseError, Skip
from evalstack.core.options import Texts
from evalstack.core.results.scores import Score
from evalstack.core.secrecy.redaction import with_texts
from evalstack.core.thoughts import MARKUP
from evalstack.tasks.metric import Metric, Need
from evalstack.tasks.search import Search
from evalstack.tasks.text import patterns
from evalstack.tasks.text.phrases import SearchedText, readings
from evalstack.tasks.text.words import words

_BRACKET = re.compile(r"[<>\[\]◁▷|/]")
_APOSTROPHE = re.compile(r"(?<=\w)['’ʼ](?=\w)")


class _TextSearch(Search):
    """The base of the checks that look for a text or a pattern."""

    @model_validator(mode="before")
    @classmethod
    def _ban_without_final_line_break(cls, options: Any) -> Any:
        """YAML ends a `|` or `>` block with one, and a ban would then find only what ends a line."""
        if not (isinstance(options, dict) and options.get("negate") and cls.main_option in options):
            return options
        return options | {cls.main_option: with_texts(options[cls.main_option], _without_final_line_break)}

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if why := self.why_it_cannot_fail(bool(self.lower_is_better)):
            raise ValueError(why)
        return self

    def why_it_cannot_fail(self, lower_is_better: bool) -> str | None:
        sought = " ".join(map(as_text, as_list(getattr(self, self.main_option or "")))).lower()
        if self.templated or self._is_negated == lower_is_better or not _BRACKET.search(sought):
            return None
        for opening, closing in MARKUP:
            is_named = any(word in sought for word in re.findall("[a-z]{4,}", opening.lower()))  # as <th.*> does not
            if is_named and any(self._is_aimed_at(f"{opening}{gap}Hm{gap}{closing}") for gap in ("", "\n")):
                return (
                    f"Thoughts such as `{opening}` are removed before any check reads an answer, so this ban would "
                    "pass on the answers that have them. Take their tags out of it."
                )
        return None

    def _is_aimed_at(self, thoughts: str) -> bool:
        """A ban on any tag, or on the word `think`, finds thoughts too, and has other things to find."""
        other_tags = re.sub("[A-Z]", "Q", re.sub("[a-z]", "q", thoughts))
        return self._finds(thoughts) and not (self._finds(other_tags) or self._finds(re.sub(r"\W", " ", thoughts)))

    def _finds(self, text: str) -> bool:
        return self.check({"output": text}).value != self._is_negated


def _without_final_line_break(text: str) -> str:
    return text.removesuffix("\n") if text.strip() else text


class Contains(_TextSearch):
    """1 when the output contains a text, or all or any of several.

    Typography is ignored, so `can't` is found whichever apostrophe it has. A `value` may stand anywhere. A reference
    must stand as words of its own, in scripts that set words apart: `23` is not in `1523`, nor `no` in `know`.
    """

    name = "contains"
    revision = 2
    needs = ("output",)
    main_option = "value"
    value: Texts | None = Field(None, description="A text or a list. By default, any of the case's references.")
    match: Literal["all", "any"] | None = Field(
        None, description="How many of a list. By default all must be there or, with `negate`, none."
    )
    negate: bool = Field(False, description="Score 1 when it does not contain them.")
    case_sensitive: bool = Field(False, description="Tell capitals from small letters.")

    def required(self) -> tuple[Need, ...]:
        return ("output", "reference") if self.value is None else self.needs

    def check(self, case: Fields) -> Score:
        wanted = references(case) if self.value is None else [text for text in self.value if text]
        if not wanted:
            raise Skip("There is no text to look for.")
        outputs = [SearchedText(text, self.case_sensitive) for text in readings(as_text(case["output"]))]
        found = [text for text in wanted if any(each.holds(text, as_words=self.value is None) for each in outputs)]
        needs_all = self.match == "all" or (self.match is None and self.value is not None and not self.negate)
        if (len(found) == len(wanted) if needs_all else bool(found)) != self.negate:
            return Score(1.0)
        named = found if self.negate else [text for text in wanted if text not in found]
        return Score(
            0.0, f"{'Found' if self.negate else 'Missing'}: " + ", ".join(f'"{excerpt(text)}"' for text in named)
        )


class Regex(_TextSearch):
    """1 when a regular expression matches somewhere in the output.

    Anchor it with `^` and `$` to match the whole. An apostrophe within a word matches its curly form too. A match that
    takes over a second is that case's error.
    """

    name = "regex"
    revision = 2
    needs = ("output",)
    main_option = "pattern"
    pattern: Annotated[str, AfterValidator(patterns.check_pattern)] = Field(description="In Python's syntax.")
    negate: bool = Field(False, description="Score 1 when it does not match.")
    case_sensitive: bool = Field(True, description="Tell capitals from small letters.")

    @property
    def is_ban(self) -> bool:
        return self.negate and not patterns.search(self.pattern, "")

    def check(self, case: Fields) -> Score:
        if not self.pattern:
            raise Skip("There is no pattern to look for.")
        output = as_text(case["output"])
        texts = readings(output)
        if apostrophe := _APOSTROPHE.search(self.pattern):
            texts += [_APOSTROPHE.sub(apostrophe[0], text) for text in texts]
        found = next(
            filter(None, (patterns.search(self.pattern, text, not self.case_sensitive) for text in texts)), None
        )
        if bool(found) != self.negate:
            return Score(1.0)
        return Score(0.0, f'Found "{excerpt(found[0])}".' if found else f'No match in "{excerpt(output)}".')


class Length(Metric):
    """1 when the output's length is within limits."""

    name = "length"
    needs = ("output",)
    min: int | None = Field(None, ge=0, description="The shortest that passes.")
    max: int | None = Field(None, ge=0, description="The longest that passes.")
    unit: Literal["words", "characters"] = Field(
        "words", description="In Chinese, Japanese or Thai, a character is a word."
    )

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("`length` needs `min` or `max`.")
        if isinstance(self.min, int) and isinstance(self.max, int) and self.min > self.max:
            raise ValueError("`min` is above `max`, so no output could pass.")
        return self

    @property
    def is_ban(self) -> bool:
        return not self.min

    def score(self, case: Fields) -> Score:
        output = as_text(case["output"])
        size = len(output) if self.unit == "characters" else sum(map(_word_count, output.split()))
        fits = (self.min or 0) <= size and (self.max is None or size <= self.max)
        return Score(float(fits), None if fits else f"It has {size:,} {self.unit}.", counts={f"mean_{self.unit}": size})


def _word_count(unspaced: str) -> int:
    """`don't` and `x-ray` are one word each, and a dash is none."""
    parts = words(unspaced)
    return len(parts) if not unspaced.isascii() and sum(len(part) == 1 for part in parts) > 1 else bool(parts)


class _Limit(Metric):
    unit: ClassVar[str]

    def within(self, case: Fields, limit: float, field: str | None = None) -> Score:
        field = field or str(self.needs[0])
        if type(amount := as_typed(case[field])) not in (int, float) or amount < 0:
            raise CaseError(f"`{field}` is `{excerpt(as_text(amount), 30)}`, which is not a number from 0 up.")
        reason = None if amount <= limit else f"{amount:,.6g} {self.unit} is over {limit:,g}."
        return Score(float(amount <= limit), reason, counts={f"mean_{self.unit}": amount})


class Latency(_Limit):
    """1 when the answer came in time, by the target's own timing or the columns `latency_ms` and `first_token_ms`."""

    name, unit = "latency", "ms"
    needs = (("latency_ms", "first_token_ms"),)
    main_option = "max_ms"
    max_ms: float | None = Field(None, gt=0, description="For the whole answer, in milliseconds.")
    max_first_token_ms: float | None = Field(None, gt=0, description="For the first text of a service's answer.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self._limits():
            raise ValueError("`latency` needs `max_ms` or `max_first_token_ms`.")
        return self

    def required(self) -> tuple[Need, ...]:
        return tuple(self._limits())

    def score(self, case: Fields) -> Score:
        reasons, counts = [], {}
        for field, limit in self._limits().items():
            if is_blank(case.get(field)):
                raise Skip(f"The case has no {field}.")
            is_whole = field == "latency_ms"
            if reason := self.within(case, limit, field).reason:
                reasons.append(reason if is_whole else f"To the first token, {reason}")
            counts["mean_ms" if is_whole else "mean_first_token_ms"] = as_typed(case[field])
        return Score(float(not reasons), " ".join(reasons) or None, counts=counts)

    def _limits(self) -> dict[str, float]:
        limits = {"latency_ms": self.max_ms, "first_token_ms": self.max_first_token_ms}
        return {field: limit for field, limit in limits.items() if limit is not None}


class Cost(_Limit):
    """1 when the answer cost no more than a limit. A case whose cost is unknown is skipped, not free."""

    name, unit = "cost", "usd"
    needs = ("cost_usd",)
    main_option = "max_usd"
    max_usd: float = Field(ge=0, description="In dollars, for one answer.")

    def score(self, case: Fields) -> Score:
        return self.within(case, self.max_usd)


class Tokens(_Limit):
    """1 when the answer took no more tokens than a limit, input and output together."""

    name, unit = "tokens", "tokens"
    needs = ("tokens",)
    main_option = "max"
    max: int = Field(gt=0, description="For one answer.")

    def score(self, case: Fields) -> Score:
        return self.within(case, self.max)
