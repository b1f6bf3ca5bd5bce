"""Is the answer the reference?"""

from pydantic import Field

from evalstack.core.cases import Fields, as_text, excerpt, references
from evalstack.core.scores import Score
from evalstack.tasks.metric import Metric
from evalstack.tasks.words import Normalization, f1, normalized, overlap, ratio, words

NORMALIZE = (
    "`default` ignores letter case, white space and a final full stop; `squad` follows SQuAD 1.1, which also drops "
    "ASCII punctuation and English articles; `none` compares the text as it is."
)


def mismatch(output: str, expected: list[str]) -> str:
    others = f" (or {len(expected) - 1} more)" if len(expected) > 1 else ""
    return f'Got "{excerpt(output, 60)}", expected "{excerpt(expected[0], 60)}"{others}.'


class ExactMatch(Metric):
    """1 when the output equals a reference.

    For questions with one short correct answer. Any other wording of the right answer scores 0.
    """

    name = "exact_match"
    normalize: Normalization = Field("default", description=NORMALIZE)

    def score(self, case: Fields) -> Score:
        output, expected = as_text(case["output"]), references(case)
        answer = normalized(output, self.normalize)
        if any(answer == normalized(reference, self.normalize) for reference in expected):
            return Score(1.0)
        return Score(0.0, mismatch(output, expected))


class TokenF1(Metric):
    """The F1 of the words that the output shares with its best reference.

    Partial credit for short answers. It ignores word order, and cannot tell a synonym from a mistake.
    """

    name = "token_f1"
    normalize: Normalization = Field("default", description=f"{NORMALIZE} `default` also drops punctuation here.")

    def score(self, case: Fields) -> Score:
        output, expected = as_text(case["output"]), references(case)
        value = max(self._f1(output, reference) for reference in expected)
        return Score(value, mismatch(output, expected) if value == 0 else None)

    def _f1(self, output: str, reference: str) -> float:
        given, wanted = self._tokens(output), self._tokens(reference)
        shared = overlap(given, wanted)
        return float(f1(ratio(shared, len(given)), ratio(shared, len(wanted))))

    def _tokens(self, text: str) -> list[str]:
        if self.normalize == "default":
            return words(text) or text.split()  # an answer may be only a sign or an emoji
        return normalized(text, self.normalize).split()
