"""Telling people of a change. A failure here loses no result, and the change is told again after the next run."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from html import escape
from typing import Any, cast

import httpx

from evalstack.core.errors import EvalstackError, describe
from evalstack.core.secrecy import secrets
from evalstack.flows.prefect_api import notify_by_block
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import flows
from evalstack.reports import flow_events
from evalstack.reports.report import Report
from evalstack.specs.schedules import Notify, RecurringFlow

_WAITS = (0, 1, 4)
_TIMEOUT = 10


def announce(
    store: Store | None,
    flow: RecurringFlow,
    change: Callable[[flow_events.State], flow_events.State],
    report: Report | None = None,
) -> None:
    """Tell a flow's recipients what has changed since they were last told.

    Without a store there is no memory of what was told, and it is told again.
    """
    before: flow_events.State = {}
    with suppress(EvalstackError):
        before = cast("flow_events.State", flows.last_announced(store, flow.name)) if store else {}
    after = change(before)
    events = [{"event": kind, "message": message} for kind, message in flow_events.events(before, after)]
    results = report.results if report else []
    payload = {
        "flow": flow.name,
        "run": report and report.run,
        "status": report.status if report else "crashed",
        "events": events,
        "results": [
            result.model_dump(include={"metric", "target", "value", "ci"})
            | ({"screened": True} if result.is_screened else {})
            for result in results
        ],
    }
    recipients = flow.schedule.notify if events else []
    delivered = [_deliver(notify, payload) for notify in recipients]
    after.pop("untold", None)
    known = (
        after if all(delivered) else flow_events.after_failed_delivery(before, after, report.run if report else None)
    )
    if store:
        with suppress(EvalstackError):
            flows.set_announced(store, flow.name, dict(known))


def _deliver(notify: Notify, payload: dict[str, Any]) -> bool:
    title = f"evalstack: {payload['flow']}" + (f", run {payload['run']}" if payload["run"] else "")
    lines = "\n".join(event["message"] for event in payload["events"])
    for wait in _WAITS:
        time.sleep(wait)
        try:
            if notify.block:
                notify_by_block(notify.block, title, lines)
            else:
                body = {"text": escape(f"{title}\n{lines}", quote=False)} if notify.slack else payload
                reply = httpx.post(notify.slack or notify.webhook or "", json=body, timeout=_TIMEOUT)
                if not reply.is_success:
                    raise EvalstackError(f"It answered {reply.status_code}.")
        except Exception as error:
            failure = secrets.scrub(describe(error))
        else:
            return True
    print(f"{title}: a notification failed, and will be sent after the next run. {failure}", file=sys.stderr)
    return False
