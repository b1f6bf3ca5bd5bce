"""`audit`, `verify` and `judges`: what produced a score, and whether the records still stand."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from evalstack.cli.exit_codes import GATE_FAILED, INCOMPLETE
from evalstack.cli.options import JsonOption, SpecName, StoreOption
from evalstack.cli.terminal import print_json, say, tell
from evalstack.core.errors import invalid

if TYPE_CHECKING:
    from evalstack.reports.audit import Audit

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
    replay: Annotated[bool, typer.Option("--replay", help="Send the stored request again. It is a paid call.")] = False,
    key_variable: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --replay: the variable with the key, if the spec is gone.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what produced a score: judge version, prompt, model, messages and raw reply.

    It exits with 1 where the record does not match its seal."""
    from evalstack.cli.views.audit import show_audit
    from evalstack.reports.audit import AlteredPastReading
    from evalstack.services.store.audit import audit_case, audit_score

    if (case is None) == (score_id is None) or (at and case is None):
        raise invalid("audit", "Give either a score id, or --case with or without --at.")
    if (replay and score_id is None) or (key_variable and not replay):
        raise invalid("audit", "--replay takes one score's id, and --key-variable goes with --replay.")
    try:
        if case is None:
            found = [audit_score(store, score_id or "")]
        else:
            found = audit_case(store, case, at=_end_of(at) if at else None, spec=spec, metric=metric)
    except AlteredPastReading as error:
        tell({"score_id": error.score_id, "altered": True, "faults": error.faults}, str(error), as_json)
        raise typer.Exit(GATE_FAILED) from None
    is_altered = any(audited["altered"] for audited in found)
    if replay and not is_altered:
        _replay(store, found[0], key_variable, as_json)
    elif as_json:
        print_json(found[0] if case is None else {"case_id": case, "altered": is_altered, "scores": found})
    else:
        for audited in found:
            show_audit(audited)
    if is_altered:
        say(f"Altered records are shown above{', and not replayed' if replay else ''}.", "bold red", errors=True)
        raise typer.Exit(GATE_FAILED)


def _replay(store: str | None, audited: "Audit", key_variable: str | None, as_json: bool) -> None:
    from evalstack.cli.views.audit import show_audit, show_replay
    from evalstack.services.store.replay import replay

    replayed = replay(store, audited, key_variable)
    if as_json:
        print_json({**audited, "replay": replayed})
    else:
        show_audit(audited)
        show_replay(audited, replayed)
    if replayed["status"] == "error":
        raise typer.Exit(INCOMPLETE)


@commands.command()
def verify(
    seal: Annotated[
        str | None,
        typer.Option("--seal", metavar="SEAL", help="A seal that was kept elsewhere, such as in a CI summary."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the store against its seals, and name each record that was altered, is missing or was added."""
    from evalstack.cli.views.verification import show_verification
    from evalstack.services.store.verify import verify_store

    found = verify_store(store, seal)
    print_json(found) if as_json else show_verification(found)
    if found.faults:
        raise typer.Exit(GATE_FAILED)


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
    from evalstack.services.judges.versions import compare_versions, list_versions

    names = names or []
    if len(names) > 2:
        raise invalid("judges", "Name one judge, or two versions.")
    if len(names) == 2:
        difference = compare_versions(store, *names)
        print_json(difference) if as_json else show_changes(difference.changes)
    else:
        listed = list_versions(store, *names)
        print_json({"judges": listed}) if as_json else show_judges(listed)
