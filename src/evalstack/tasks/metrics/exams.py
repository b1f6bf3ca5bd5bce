"""Answers to exam questions: a letter, or a mathematical expression."""

from importlib.util import find_spec
from string import ascii_uppercase
from typing import Any, Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_label, as_text, as_typed, excerpt, references
from evalstack.core.errors import CaseError, missing_extra
from evalstack.core.json_values.cells import structure
from evalstack.core.results.scores import Score
from evalstack.tasks.metric import Metric, Totals
from evalstack.tasks.text.choices import chosen_letter, listed_choices
from evalstack.tasks.text.expressions import final_expression
from evalstack.tasks.text.words import mismatch

_UNREADABLE = "#unreadable"


class _ReadsAnAnswer(Metric):
    """An output in which no answer can be found scores 0, and the report counts such outputs."""

    @staticmethod
    def unreadable(reason: str) -> Score:
        return Score(0.0, reason, counts={_UNREADABLE: 1})

    @staticmethod
    def compared_with(answer: str, expected: list[str], is_right: bool) -> Score:
        return Score(float(is_right), None if is_right else mismatch(answer, expected), counts={_UNREADABLE: 0})

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        return {"unreadable": int(totals.get(_UNREADABLE, 0))}


class Choice(_ReadsAnAnswer):
    r"""1 when the output picks the reference's letter, in a multiple-choice question.

    It reads `B`, `B) Mars`, `The answer is B.`, `\boxed{B}` and `答案是B`; of several such statements the last counts.
    Where the case has a list `choices`, or its `input` lists them under letters, a choice's text stands for its letter,
    on either side. An output that picks no letter, or several, or one letter with the text of another, scores 0 and is
    counted as `unreadable`.
    """

    name = "choice"
    first_index: int | None = Field(
        None, ge=0, le=1, description="Where references are numbers: the one that stands for A, 0 or 1."
    )

    def optional(self) -> tuple[str, ...]:
        return ("choices", "input")

    def score(self, case: Fields) -> Score:
        listed = structure(case.get("choices"))
        choices = [as_label(choice) for choice in listed] if isinstance(listed, list) else []
        most = len(choices) or len(ascii_uppercase)  # a question may have more choices than can be read from it
        choices = choices or listed_choices(as_text(case.get("input")))
        expected = [self._expected(reference, choices, most) for reference in references(case)]
        output = as_text(case["output"])
        if (letter := chosen_letter(output, choices)) is None:
            return self.unreadable(f'No single choice can be read from "{excerpt(output)}".')
        return self.compared_with(letter, expected, letter in expected)

    def _expected(self, reference: str, choices: list[str], most: int) -> str:
        number = as_typed(reference)
        if type(number) not in (int, float):
            if letter := chosen_letter(reference, choices):
                return letter
            raise CaseError(f'The reference "{excerpt(reference, 60)}" is neither a letter nor one of `choices`.')
        if self.first_index is None:
            raise CaseError(
                f"The reference is the number {reference}. Give its letter, or set `first_index` to the number of A."
            )
        if number - self.first_index not in range(most):
            raise CaseError(f"The reference {reference} numbers no choice, counting from {self.first_index}.")
        return ascii_uppercase[int(number) - self.first_index]


class Math(_ReadsAnAnswer):
    r"""1 when the output's final expression is mathematically equal to a reference. Needs the extra `math`.

    `\frac{\sqrt{2}}{2}` equals `1/sqrt(2)`, and sets, intervals, equations and matrices compare too, by math-verify.
    The answer is what `\boxed{}` or `####` marks, else what follows `The answer is`, else the last expression. An
    output without one scores 0 and is counted as `unreadable`. A comparison that takes over 10 s is that case's error.
    """

    name = "math"
    libraries = ("math-verify", "latex2sympy2-extended", "sympy")
    batch_size = 50

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        if not find_spec("math_verify"):
            raise ValueError(f"`math` needs math-verify. {missing_extra('math')}")
        return self

    def score(self, case: Fields) -> Score:
        from evalstack.tasks.text.math_process import compare

        expected = [final_expression(reference) or reference for reference in references(case)]
        output = as_text(case["output"])
        if (answer := final_expression(output)) is None:
            return self.unreadable(f'There is no expression in "{excerpt(output)}".')
        if answer in expected:
            return self.compared_with(answer, expected, is_right=True)
        results = [compare(answer, reference) for reference in expected]
        if "equal" not in results and "unreadable reference" in results:
            reference = expected[results.index("unreadable reference")]
            raise CaseError(f'The reference "{excerpt(reference, 60)}" cannot be read as mathematics.')
        if "unreadable answer" in results:
            return self.unreadable(f'The answer "{excerpt(answer, 60)}" cannot be read as mathematics.')
        return self.compared_with(answer, expected, "equal" in results)
