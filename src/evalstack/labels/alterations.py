"""Nothing new rests on labels or calibrations that were changed in the database."""

from evalstack.core.errors import invalid
from evalstack.labels.in_force import stored_in_force
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse, StoredCalibration
from evalstack.registry.seals.checker import Fault, in_brief
from evalstack.registry.seals.labelling import CalibrationFaults, label_faults
from evalstack.registry.seals.verification import check_figures


def refuse_altered_labels(store: Store, metric: str) -> None:
    """Raise InvalidInput unless all labels match their seals."""
    if faults := label_faults(store):
        what = f"The labels in the store are not genuine: {in_brief(faults)}."
        raise invalid(metric, what, "Restore the store from a backup. `evalstack verify` names every fault.")


def refuse_altered_calibration(store: Store, use: JudgeUse, judge_version: str, min_labels: int) -> None:
    """Raise InvalidInput unless the calibration that a run would report, if there is one, can be trusted."""
    if not labels.is_calibrated(store, judge_version):
        return
    try:
        found = stored_in_force(store, judge_version, use, min_labels=min_labels)
        faults = faults_behind(store, found) if found else []
    except (ValueError, TypeError):
        if not (faults := CalibrationFaults.find(store).faults):
            raise
    if faults:
        what = f"Its calibration cannot be trusted: {in_brief(faults)}."
        raise invalid(use.metric, what, "Run `evalstack calibrate` again, or restore the store from a backup.")


def faults_behind(store: Store, calibration: StoredCalibration) -> list[Fault]:
    """Of a calibration, of those after it, and of the run that judged its outputs."""
    found = CalibrationFaults.find(store)
    return found.faults if found.cast_doubt_on(calibration.id) else check_figures(store, calibration.run).faults
