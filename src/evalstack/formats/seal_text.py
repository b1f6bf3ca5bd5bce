"""Seals, faults and receipts in words."""

from collections.abc import Sequence

from evalstack.core import wording
from evalstack.registry.seals.checker import Fault
from evalstack.registry.seals.verification import Receipt


def receipt(receipt: Receipt) -> str:
    """Such as `prune on 2026-05-31 14:00 (seal 12)`."""
    return f"{receipt.kind} on {wording.moment(receipt.created_at)} (seal {receipt.number})"


def standing(seal: str | None, faults: Sequence[Fault], receipts: Sequence[Receipt]) -> str:
    """How far one record can be trusted."""
    if faults:
        return f"It is not genuine: {'; '.join(map(str, faults))}."
    removed = f" Some of its text was changed by {', '.join(map(receipt, receipts))}." if receipts else ""
    if seal:
        return f"It matches the seal {seal}.{removed}"
    return f"Its run is unsealed, so nothing kept elsewhere can vouch for it.{removed}"
