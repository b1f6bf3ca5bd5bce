"""A case as it is stored, and as it is read back."""

from typing import NamedTuple

import orjson

from evalstack.core.cases import Case
from evalstack.core.messages.answers import with_bare_answers


class Record(NamedTuple):
    """A case as it is stored."""

    id: str
    trial: int
    cluster: str | None
    slices: dict[str, str] | None
    fields: bytes  # JSON, without id and trial

    def case(self, position: int) -> Case:
        return decode_case(position, self.id, self.trial, self.fields)


def decode_case(position: int, case_id: str, trial: int, fields: bytes | str | None) -> Case:
    """A stored case as it is scored and shown: its answers are without their wrappers and thoughts."""
    stored = orjson.loads(fields or "{}") | {"id": case_id, "trial": trial}
    return Case(position, case_id, trial, with_bare_answers(stored))
