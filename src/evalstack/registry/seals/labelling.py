"""The quick checks of labels and calibrations before something new rests on them."""

import re
from dataclasses import dataclass

from sqlalchemy import true

from evalstack.registry.connection.store import Store
from evalstack.registry.seals.checker import Checker, Fault
from evalstack.registry.seals.fingerprints import CALIBRATIONS, LABELS, Sealed


def label_faults(store: Store) -> list[Fault]:
    """Of all labels, since an altered one may no longer say whose it was."""
    return _faults(store, LABELS)


@dataclass(frozen=True)
class CalibrationFaults:
    """Of all calibrations. One that was altered or removed may have outranked any before it, of any judge."""

    faults: list[Fault]

    @classmethod
    def find(cls, store: Store) -> "CalibrationFaults":
        return cls(_faults(store, CALIBRATIONS))

    def cast_doubt_on(self, calibration: int) -> bool:
        """Whether the calibration with this id, or a later one, is at fault."""
        ids = (re.fullmatch(rf"{CALIBRATIONS.noun} (\d+)", fault.record) for fault in self.faults)
        return any(found is None or int(found[1]) >= calibration for found in ids)


def _faults(store: Store, sealed: Sealed) -> list[Fault]:
    with store.snapshot() as connection:
        checker = Checker(connection, follows_chain=False)
        checker.rows(sealed, true(), unsealed_until=checker.last_before_seals(sealed.table))
        return checker.faults
