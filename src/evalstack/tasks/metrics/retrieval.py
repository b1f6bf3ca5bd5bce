"""Rankings against known relevance, without a judge."""

import math
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Literal

from pydantic import Field

from evalstack.core.cases import Fields, as_label, as_list, as_text, as_typed, excerpt, is_blank
from evalstack.core.errors import CaseError, Skip
from evalstack.core.messages.keys import snake_case
from evalstack.core.results.scores import Score
from evalstack.tasks.metric import Metric
from evalstack.tasks.text.words import ratio

_GRADED = re.compile(r"(.*\S) ?[:=] ?(\d)")  # as typed in a cell: `d1:2, d2:0`

_ID_KEYS = ("id", "doc_id", "document_id")
_GRADE_KEYS = ("grade", "relevance", "relevant")
_NAMES_A_GRADE = re.compile(
    r"(?!(?:no[nt]|num|n)_)(?:\w+_)?(?:relevan(?:t|ce|cy)|rel|grade|judge?ment|judged?(?=_)|selected|gain)"
    r"(?:_(?:score|label|grade|level|value|rating))?"
)
_DENIES_RELEVANCE = re.compile(r"(?:is_)?(?:ir|no[nt]_?)relevant")
_USUAL_GRADES = frozenset({"0", "1", "2", "3", "true", "false"})
_MAY_NAME_A_GRADE = re.compile(r"score|(?:\w+_)?rating")  # a `score` may also be the retriever's own


class Retrieval(Metric):
    """A ranking's quality, equal to trec_eval.

    `retrieved_ids` lists documents from best to worst. `relevance` maps ids to grades, or lists the relevant ids. An id
    that is retrieved again earns nothing, and a case without any judgement is skipped.
    """

    name = "retrieval"
    layer = "rag"
    revision = 2
    needs = ("retrieved_ids", "relevance")
    main_option = "measure"
    measure: Literal["precision", "recall", "mrr", "map", "ndcg", "r_precision", "hit"] = Field(
        "ndcg", description="nDCG takes the grade as a linear gain; `hit` is 1 with any relevant document."
    )
    k: int | None = Field(None, ge=1, description="Look only at the first k. Precision then divides by k.")
    relevant_from: float = Field(1, gt=0, description="The lowest grade that counts as relevant.")

    def score(self, case: Fields) -> Score:
        retrieved = list(map(_document, as_list(case["retrieved_ids"])))
        unseen = _grades(case["relevance"], retrieved)
        ideal = sorted(unseen.values(), reverse=True)
        grades = [unseen.pop(document, 0) for document in retrieved[: self.k]]
        hits = [int(grade >= self.relevant_from) for grade in grades]
        relevant = sum(grade >= self.relevant_from for grade in ideal)
        value = ratio(_gain(grades), _gain(ideal[: self.k])) if self.measure == "ndcg" else self._of(hits, relevant)
        return Score(value, f"{sum(hits)} of {relevant} relevant documents are among the first {len(hits)}.")

    def _of(self, hits: list[int], relevant: int) -> Any:
        precisions = [found / rank for rank, found in enumerate(accumulate(hits), 1) if hits[rank - 1]]
        return {
            "precision": ratio(sum(hits), self.k or len(hits)),
            "recall": ratio(sum(hits), relevant),
            "mrr": precisions[0] if precisions else 0.0,
            "map": ratio(sum(precisions), relevant),
            "r_precision": ratio(sum(hits[:relevant]), relevant),
            "hit": float(any(hits)),
        }[self.measure]


def _grades(relevance: Any, retrieved: list[str]) -> dict[str, float]:
    if not isinstance(relevance, dict):
        _refuse_bare_grades(as_list(relevance), retrieved)
        relevance = {_document(item): _grade(item) for item in as_list(relevance) if not is_blank(item)}
        pairs = [found for text in relevance if (found := _GRADED.fullmatch(text))]
        if len(pairs) == len(relevance) and not any(map(_GRADED.fullmatch, retrieved)):  # else ids look like that
            relevance = {pair[1]: pair[2] for pair in pairs}
    grades = {document: as_typed(grade) for document, grade in relevance.items() if not is_blank(grade)}
    if not grades:
        raise Skip("`relevance` judges no document.")
    for document, grade in grades.items():
        if not isinstance(grade, int | float):
            what = f"The grade of `{excerpt(document)}` in `relevance` is `{excerpt(as_text(grade))}`."
            raise CaseError(f"{what} Give a number, or true or false.")
    return grades


def _refuse_bare_grades(items: list[Any], retrieved: list[str]) -> None:
    """Read as ids, the grades `[0, 0, 1]` would make the documents 0 and 1 relevant."""
    grades = [as_label(item).lower() for item in items]
    if len(grades) != len(retrieved) or not grades or not _USUAL_GRADES.issuperset(grades):
        return
    if len(set(grades)) < len(grades) or not any(map(str.isdigit, retrieved)):
        raise CaseError(
            "`relevance` lists grades without their ids. Give the relevant ids, or map each id to its grade."
        )


def _document(item: Any) -> str:
    if not isinstance(item, dict):
        return as_label(item)
    if (key := next((key for key in _ID_KEYS if key in item), None)) is None:
        raise CaseError(f"A document is an id, or an object with one of: {', '.join(_ID_KEYS)}.")
    return as_label(item[key])


def _grade(item: Any) -> Any:
    if not isinstance(item, dict):
        return 1
    said = {snake_case(str(key)): value for key, value in item.items()}
    if any(as_typed(said[key]) == 1 for key in filter(_DENIES_RELEVANCE.fullmatch, said)):
        return 0
    said = {key: value for key, value in said.items() if not _DENIES_RELEVANCE.fullmatch(key)}
    sure = [key for key in (*_GRADE_KEYS, *filter(_NAMES_A_GRADE.fullmatch, said)) if key in said]
    unsure = sorted(filter(_MAY_NAME_A_GRADE.fullmatch, said), key=lambda key: key != "score")
    is_label_a_number = isinstance(as_typed(said.get("label")), int | float)  # or else it may be a title
    keys = (*sure, "label", *unsure) if is_label_a_number else (*sure, *unsure, "label")
    return next((said[key] for key in keys if key in said), 1)


def _gain(grades: Iterable[float]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1) if grade > 0)
