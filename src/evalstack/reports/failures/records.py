"""Kinds of failure, as they are stored, printed as JSON and saved for later runs."""

from evalstack.core.records import JsonRecord
from evalstack.reports.report import Usage

BY_METRIC, BY_WORDS = "the metric", "words"


class Example(JsonRecord):
    """One failure that stands for its kind."""

    case_id: str
    score_id: int
    reason: str


class Concentration(JsonRecord):
    """A slice that has more of a kind than its size explains."""

    column: str
    label: str
    share_of_kind: float
    share_of_scored: float


class Kind(JsonRecord):
    """Failures that are alike."""

    name: str
    description: str = ""
    count: int
    share: float  # of the failures
    is_new: bool = False  # kinds were saved, and it is none of them
    examples: list[Example]  # the most typical first
    slices: list[Concentration] = []
    cases: list[str]


class Kinds(JsonRecord):
    """The failures of one metric on one target, largest kind first."""

    run: str
    metric: str
    target: str
    failing: str  # in words, which cases count as failures
    failures: int
    scored: int
    grouped_by: str
    is_estimated: bool = False  # only a sample was read, so counts are scaled up and `cases` has only that sample
    where: str | None = None
    saved_hash: str | None = None  # of the saved kinds that were applied
    named_in: str | None = None  # the id under which a model's calls are recorded
    usage: Usage | None = None
    notes: list[str] = []
    kinds: list[Kind]
