"""`audit`: what produced a score."""

from contextlib import closing
from datetime import datetime

from evalstack.registry.connection.store import Store
from evalstack.reports.audit import Audit, of_case, of_score


def audit_score(store_url: str | None, score_id: str) -> Audit:
    """The versions, the case and the calls behind one score."""
    with closing(Store.read(store_url)) as store:
        return of_score(store, score_id)


def audit_case(
    store_url: str | None, case_id: str, *, at: datetime | None, spec: str | None, metric: str | None
) -> list[Audit]:
    """The same for each of a case's latest scores, or for those that were the latest at a past moment."""
    with closing(Store.read(store_url)) as store:
        return of_case(store, case_id, at, spec, metric)
