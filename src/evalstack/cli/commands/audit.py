"""`audit` and `judges`: what produced a score."""

from datetime import datetime, timedelta
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, SpecName, StoreOption
from evalstack.cli.terminal import print_json
from evalstack.core.errors import invalid, suggest
from evalstack.registry.store import Store

commands = typer.Typer()


@commands.command()
def audit(
    score_id: Annotated[str | None, typer.Argument(metavar="[SCORE_ID]", help="From a report or an export.")] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Audit a case's latest scores instead.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="DATE", help="With --case: as they stood then, in local time.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="ID", help="With --case: only this metric.")] = None,
    spec: SpecName = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what produced a score: judge version, prompt, model, messages and raw reply."""
    from evalstack.cli.views.audit import show_audit
    from evalstack.reports.audit import of_case, of_score

    if score_id is not None and case is None and at is None:
        audited = of_score(Store.read(store), score_id)
        return print_json(audited) if as_json else show_audit(audited)
    if case is None or score_id is not None:
        raise invalid("audit", "Give either a score id, or --case with or without --at.")
    found = of_case(Store.read(store), case, _end_of(at) if at else None, spec, metric)
    if as_json:
        return print_json({"case_id": case, "scores": found})
    for audited in found:
        show_audit(audited)
    return None


def _end_of(date: str) -> datetime:
    """A day stands for its last moment."""
    try:
        moment = datetime.fromisoformat(date)
        return (moment + timedelta(days=1, microseconds=-1) if len(date) <= 10 else moment).astimezone()
    except (ValueError, OverflowError):
        raise invalid("--at", f"`{date}` is not a date.", "Write it as 2026-05-31 or 2026-05-31T14:00.") from None


@commands.command()
def judges(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ID | VERSION VERSION]", help="Such as tone, or tone@1 tone@2.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List judge versions with their use, or show how two differ."""
    from evalstack.cli.views.judges import show_changes, show_judges
    from evalstack.registry import versions
    from evalstack.reports import history

    if len(names or ()) > 2:
        raise invalid("judges", "Name one judge, or two versions.")
    if names and len(names) == 2:
        opened = Store.read(store)
        before, after = (versions.find(opened, name) for name in names)
        changes = history.differences(opened, before, after)
        return print_json({"before": before, "after": after, "changes": changes}) if as_json else show_changes(changes)
    listed = history.judge_versions(existing) if (existing := Store.existing(store)) else []
    chosen = [judge for judge in listed if not names or names[0] in (judge["metric"], judge["version"])]
    if names and not chosen:
        raise invalid(names[0], "There is no such judge.", suggest(names[0], (judge["metric"] for judge in listed)))
    return print_json({"judges": chosen}) if as_json else show_judges(chosen)
