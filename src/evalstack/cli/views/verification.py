"""What `verify` found, in the terminal."""

from evalstack.cli.terminal import say
from evalstack.core import wording
from evalstack.core.errors import listed
from evalstack.formats import seal_text
from evalstack.services.store.verify import Verification

_FAULTS_SHOWN = 50
_RECEIPTS_SHOWN = 10


def show_verification(found: Verification) -> None:
    """Print the faults, what could not be vouched for, and the verdict."""
    checked = f"{wording.count(found.records, 'record')} under {wording.count(found.seals, 'seal')}"
    say(f"Checked {checked}, with {wording.count(found.sealed_runs, 'sealed run')}.", "dim")
    for why in dict.fromkeys(run.why for run in found.unsealed):
        say(f"Unsealed, {why}: {listed(run.run for run in found.unsealed if run.why == why)}.", "yellow")
    if found.unchecked_versions:
        say(f"Unsealed versions that hide a secret cannot be checked: {listed(found.unchecked_versions)}.", "yellow")
    later = [receipt for receipt in found.receipts if receipt.number > (found.kept_seal or 0)]
    for receipt in later if found.kept_seal else later[-_RECEIPTS_SHOWN:]:
        say(f"Text was removed by {seal_text.receipt(receipt)}.")
    for receipt in found.unfinished_removals:
        what = (
            f"The {seal_text.receipt(receipt)} has not rewritten the database's files, which may still hold the text."
        )
        say(f"{what} Repeat that command.", "yellow")
    for fault in found.faults[:_FAULTS_SHOWN]:
        say(f"✗ {fault}", "red")
    if found.faults:
        rest = " --json lists them all." if len(found.faults) > _FAULTS_SHOWN else ""
        say(f"The store does not match its seals: {wording.count(len(found.faults), 'fault')}.{rest}", "bold red")
    elif found.kept_seal:
        say(
            f"No fault. Your seal is number {found.kept_seal} of {found.seals}, and vouches for all up to it.",
            "bold green",
        )
    else:
        say("No fault.", "bold green")
    if found.seal and not found.faults:
        say(f"The newest seal is {found.seal}. Keep it elsewhere, for `verify --seal`.", "dim")
