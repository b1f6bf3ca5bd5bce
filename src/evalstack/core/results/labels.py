"""Which labels count, how many it takes, and whose they are. An audit needs this, but no specs or judges."""

import unicodedata
from collections.abc import Iterable

HUMAN = "human"  # the `made_by` of a person's label, as opposed to a model's
FEWEST_LABELS = 50  # of a calibration that can be relied on
SHARE = "share"  # the scale of a label that gives a share as a number, where another says only yes or no
_YES_OR_NO = "fail,pass"


def question_of(scale: str) -> str:
    """What labels on a scale answer. A share and a yes or no answer the same, so the later replaces the earlier."""
    return _YES_OR_NO if scale == SHARE else scale


class RaterNames:
    """One spelling for each person. Names that differ only in letter case or spacing are one, as it was first met."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._first: dict[str, str] = {}
        for name in known:
            self.spelling(name)

    def spelling(self, name: str) -> str:
        tidy = " ".join(name.split())
        return self._first.setdefault(unicodedata.normalize("NFKC", tidy).casefold(), tidy)
