"""`tune --write`: the recommended judge becomes a file in registry/judges, and its held-out calibration is recorded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from evalstack.core import limits
from evalstack.core.disk.files import read_text, replacing, shown
from evalstack.core.json_values.jsontext import encode
from evalstack.core.versions import digest
from evalstack.labels import recording
from evalstack.labels.held_out import HeldOut, Split
from evalstack.labels.outputs import LabelledOutput
from evalstack.labels.tuning.records import WrittenJudge
from evalstack.services.judges.tune.comparing import diff
from evalstack.services.judges.tune.setting import Proposal, Setting
from evalstack.services.judges.tune.trials import Trial, Trials
from evalstack.specs.entries import holds_bare_rubric
from evalstack.specs.variants import dumped, styled
from evalstack.tasks.judging.tuned import Tuned


def save(setting: Setting, trials: Trials, chosen: Proposal, present: Trial, split: Split, among: int) -> WrittenJudge:
    """Write the chosen judge to its file, and record its calibration.

    It is run once more under its own id, which gives it its number. Its scores are all stored already.
    """
    changes = {**chosen.changes, "tuned": _lineage(setting, chosen, present, split, among).model_dump()}
    wired = setting.variants.wired(setting.written.changed(changes), chosen.name)
    held = HeldOut(replace(setting.held.judge, wired=wired))
    testing = set(split.testing)
    trial = trials.judge([wired], [output for output in held.unseen if output in testing], "calibration")[wired.id]
    file, name, is_in_use = _place(setting, changes)
    if is_in_use and file.exists():
        before = read_text(file, limits.SPEC_BYTES)
        after = _edited(before, changes)
    else:
        before = setting.written.as_yaml()
        after = setting.written.changed(changes).as_yaml()
    with replacing(file) as opened:
        opened.write(after.encode())
    report = recording.measure(trial.step, held, trial.scored)
    recording.record(trials.runner.store, trial.run, trial.step, setting.stack.spec, held, trial.scored, report)
    return WrittenJudge(file=shown(file), use=name, is_in_use=is_in_use, diff=diff(before, after), calibration=report)


def _lineage(setting: Setting, chosen: Proposal, present: Trial, split: Split, among: int) -> Tuned:
    """What an earlier tuning learnt is still in the judge, and its test half has served once more."""
    held, earlier = setting.held, setting.held.tuned
    assert present.step.judge_version
    return Tuned(
        origin=present.step.label,
        origin_version=present.step.judge_version,
        change=chosen.name,
        labels=_hash_of(setting, [*split.learning, *split.testing]),
        chosen_among=among + (earlier.chosen_among if earlier else 0),
        learnt_on=held.marks(split.learning, earlier.learnt_on if earlier else ""),
        tested_on=held.marks(split.testing, earlier.tested_on if earlier else ""),
    )


def _hash_of(setting: Setting, outputs: Sequence[LabelledOutput]) -> str:
    subject = setting.held.judge.labelling.subject
    return digest(encode({subject(output.case).hex(): output.labels for output in outputs}, canonical=True)).hex()


def _place(setting: Setting, changes: Mapping[str, Any]) -> tuple[Path, str, bool]:
    """The file, its name for `use`, and whether the spec names it.

    The judge's own file is edited, unless the spec overrides what changes. No other file is ever replaced, and a ready
    judge stays as it is for the other specs that use it.
    """
    written, workspace = setting.written, setting.variants.names.workspace
    folder = workspace.root / "registry" / "judges"
    if written.use and written.file and written.file.is_relative_to(folder) and written.overridden.isdisjoint(changes):
        return written.file, written.use, True
    stem, taken = re.sub(r"[^\w-]+", "_", setting.wired.id), set(map(str.casefold, workspace.shared("judges")))
    names = (stem if n == 0 else f"{stem}_tuned" if n == 1 else f"{stem}_tuned_{n}" for n in count())
    name = next(name for name in names if name.casefold() not in taken)
    return folder / f"{name}.yaml", name, False


def _edited(text: str, changes: Mapping[str, Any]) -> str:
    """With its comments and its other options as they were."""
    yaml = YAML()
    yaml.preserve_quotes = True
    content = yaml.load(text)
    if isinstance(content, str):
        content = {content: None}
    if holds_bare_rubric(content):
        options = content
    else:
        kind = next(iter(content))
        if not isinstance(content[kind], dict):
            content[kind] = {} if content[kind] is None else {"criteria": content[kind]}
        options = content[kind]
    for name, value in changes.items():
        if value is None:
            options.pop(name, None)
        else:
            options[name] = styled(value)
    return dumped(content)
