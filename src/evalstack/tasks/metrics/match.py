"""Is the answer the reference?"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field

from evalstack.core.cases import Fields, as_label, as_list, as_text, excerpt, references
from evalstack.core.errors import CaseError, Skip
from evalstack.core.results.scores import Score
from evalstack.tasks.lexical.metric import LexicalMetric
from evalstack.tasks.metric import Metric
from evalstack.tasks.text.answers import marked_answer, stated_answer, without_denied_numbers
from evalstack.tasks.text.numbers import Number, as_in_accounts, is_loss, is_one_of_two, numbers_in, sole_number
from evalstack.tasks.text.values import same
from evalstack.tasks.text.words import Normalization, f1, mismatch, normalized, ratio, terms

NORMALIZE = (
    "`default` ignores letter case, white space, typography such as curly quotes, and a final full stop; `squad` "
    "follows SQuAD 1.1, which drops ASCII punctuation and English articles; `none` compares the text as it is."
)


class ExactMatch(Metric):
    """1 when the output equals a reference.

    For questions with one short correct answer. Any other wording of the right answer scores 0.
    """

    name = "exact_match"
    batch_size = LexicalMetric.batch_size
    revision = 2
    normalize: Normalization = Field("default", description=NORMALIZE)

    def score(self, case: Fields) -> Score:
        output, expected = as_text(case["output"]), references(case)
        given = case["reference"]
        values = () if isinstance(given, str) and given != case["output"] else (given, *as_list(given))
        answer = normalized(output, self.normalize)
        is_same_value = output.strip() and any(same(case["output"], value) for value in values)  # as JSON: 1.0 is 1
        whole = [as_label(value) for value in values if isinstance(value, float)]  # a data frame saves 7 as 7.0
        if is_same_value or any(answer == normalized(reference, self.normalize) for reference in (*expected, *whole)):
            return Score(1.0)
        return Score(0.0, mismatch(output, expected))


class TokenF1(LexicalMetric):
    """The F1 of the words that the output shares with its best reference.

    Partial credit for short answers. It ignores word order, and cannot tell a synonym from a mistake. A number is
    one word, with its sign and its decimals.
    """

    name = "token_f1"
    revision = 2
    normalize: Normalization = Field("default", description=f"{NORMALIZE} `default` also drops punctuation here.")

    def compare(self, cases: Sequence[Sequence[str]]) -> Iterator[Score]:
        from evalstack.tasks.lexical.comparison import Comparison
        from evalstack.tasks.lexical.tokens import tokenized

        pairs = Comparison(cases)
        tokens = tokenized(pairs.texts, {"default": terms, "squad": _squad_words, "none": None}[self.normalize])
        if self.normalize == "default" and not tokens.lengths.all():  # an answer may be only a sign or an emoji
            tokens = tokenized(pairs.texts).split(terms, but_for=tokens.lengths == 0)
        shared, (given, wanted) = pairs.shared(tokens, 1)[0], pairs.runs(tokens, 1)
        values = f1(ratio(shared, given), ratio(shared, wanted))
        for case, value in zip(cases, values[pairs.best(values)].tolist(), strict=True):
            yield Score(value, mismatch(case[0], case[1:]) if value < 1 else None)


def _squad_words(text: str) -> list[str]:
    return normalized(text, "squad").split()


class EditSimilarity(Metric):
    """One minus the edits that turn the output into its closest reference, over the longer one's length.

    Levenshtein distance on characters: for names, codes and transcriptions.
    """

    name = "edit_similarity"
    revision = 2
    normalize: Normalization = Field("default", description=NORMALIZE)
    max_edits: int | None = Field(None, ge=0, description="Instead, score 1 within this many edits and 0 beyond.")

    def score(self, case: Fields) -> Score:
        from rapidfuzz.distance import Levenshtein

        output, expected = as_text(case["output"]), references(case)
        answer, texts = normalized(output, self.normalize), [normalized(text, self.normalize) for text in expected]
        if self.max_edits is None:
            value = max(Levenshtein.normalized_similarity(answer, text) for text in texts)
        else:
            value = any(
                Levenshtein.distance(answer, text, score_cutoff=self.max_edits) <= self.max_edits for text in texts
            )
        return Score(float(value), mismatch(output, expected) if value < 1 else None)


class Numeric(Metric):
    r"""1 when the number in the output equals the reference's.

    It reads signs, thousands separators, fractions and powers, also in LaTeX, and words such as `million`. `50%` equals
    both `0.5` and `50`. A unit is ignored. An answer that is marked, by `\boxed{}`, `####` or `<answer>`, counts
    before any other number. An output without a number scores 0, as does an expression such as `5\sqrt{2}`. A
    reference that is an expression, or several numbers, is an error: `math` compares those. A reference such as
    `(1,200)` is negative, as in accounts, and so then is an output's number in parentheses.
    """

    name = "numeric"
    revision = 2
    tolerance: float = Field(0, ge=0, description="The largest difference that counts as equal.")
    relative_tolerance: float = Field(0, ge=0, description="The same, as a share of the reference.")
    pick: Literal["last", "first", "any"] = Field(
        "last", description="Which of several numbers in an output counts, where none is marked."
    )
    decimal: Literal["point", "comma"] = Field(
        "point", description="How to read `1,200` and `1.200`, which could be either."
    )

    def score(self, case: Fields) -> Score:
        expected = [number for value in as_list(case["reference"]) if (number := self._expected(value))]
        if not expected:
            raise Skip("The reference has no number.")
        output, decimal = without_denied_numbers(as_text(case["output"])), self._decimal_of(case["output"])
        if (marked := marked_answer(output)) is not None:
            if not (number := sole_number(marked, decimal)):
                return Score(0.0, f'The marked answer "{excerpt(marked)}" is not one plain number.')
            chosen = [number]
        elif found := numbers_in(output, decimal):
            chosen = {"last": found[-1:], "first": found[:1], "any": found}[self.pick]
            if self.pick != "any" and is_one_of_two(chosen[0], found):
                return Score(0.0, f'"{excerpt(output)}" does not settle on one number.')
        else:
            return Score(0.0, f'There is no number in "{excerpt(output)}".')
        if any(is_loss(as_text(value)) for value in as_list(case["reference"])):  # else parentheses may be an aside
            chosen = list(map(as_in_accounts, chosen))
        equal = [number for number in chosen if self._is_among(number, expected)]
        if not equal:
            return Score(0.0, mismatch(chosen[-1].text, [number.text for number in expected]))
        if any(number.stands_alone for number in equal):
            return Score(1.0)
        return Score(0.0, f'{equal[-1].text} is only a part of an expression in "{excerpt(output)}".')

    def _is_among(self, number: Number, expected: list[Number]) -> bool:
        return any(number.equals(wanted, self.tolerance, self.relative_tolerance) for wanted in expected)

    def _expected(self, reference: Any) -> Number | None:
        """A reference's number. None where it holds none at all."""
        text, decimal = as_text(reference), self._decimal_of(reference)
        answer = marked_answer(text) or text
        number = sole_number(answer, decimal) or sole_number(stated_answer(answer) or "", decimal)
        if not number and numbers_in(answer, decimal):
            raise CaseError(
                f'The reference "{excerpt(answer, 60)}" is not one plain number. '
                "Mark its answer with `####`, or compare expressions with `math`."
            )
        return as_in_accounts(number) if number and is_loss(text) else number

    def _decimal_of(self, value: Any) -> str:
        return self.decimal if isinstance(value, str) else "point"
