"""Seals, faults and receipts in words."""

from evalstack.core import wording
from evalstack.registry.seals.checker import Fault
from evalstack.registry.seals.verification import Receipt
from evalstack.reports.audit import Audit


def receipt(receipt: Receipt) -> str:
    """A receipt in a few words, such as `prune on 2026-05-31 14:00 (seal 12)`."""
    return f"{receipt.kind} on {wording.moment(receipt.created_at)} (seal {receipt.number})"


def standing(audit: Audit) -> str:
    """How far an audited score can be trusted."""
    if audit["altered"]:
        return f"This record is not genuine: {'; '.join(str(Fault(**fault)) for fault in audit['faults'])}."
    receipts = ", ".join(receipt(Receipt(**each)) for each in audit["receipts"])
    removed = f" Some of its text was removed by {receipts}." if receipts else ""
    if audit["seal"]:
        return f"It matches the seal {audit['seal']}.{removed}"
    return f"Its run has no seal. Its case and versions match their hashes.{removed}"
