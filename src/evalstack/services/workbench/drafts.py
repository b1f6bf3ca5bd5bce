"""Checking a text in the editor, as `check` would once it is saved."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from evalstack.core.disk.files import shown
from evalstack.core.disk.unsaved import HELD_BACK, READ_ALL_DATA, sketching, unsaved
from evalstack.core.errors import InvalidInput, Problem
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.secrecy import secrets
from evalstack.services.authoring.check import CheckedPlan, check_spec, check_without_data
from evalstack.services.runtime.environment import Environment
from evalstack.services.workbench.environment import reading_workspace
from evalstack.services.workbench.files import EditedFile, Kind, WorkspaceFiles
from evalstack.specs.loader import read_settings
from evalstack.specs.schedules import RecurringFlow

_CASES_OF_A_QUERY = 100
_SHARED: tuple[Kind, ...] = ("judges", "prompts", "models")


@dataclass(frozen=True)
class Draft:
    """A file's text as the editor has it."""

    file: str
    text: str
    spec: str | None = None  # the one to check a shared file through, where several use it


@dataclass(frozen=True)
class Remark:
    """A problem, with its line where that is in the edited file."""

    line: int | None
    text: str


@dataclass
class CheckedDraft:
    """What is known of a text without saving it."""

    mistakes: list[Remark] = field(default_factory=list)
    unchecked: list[Remark] = field(default_factory=list)  # what needs a query, a download or the user's code
    spec: str | None = None  # the one through which a shared file was checked
    plan: CheckedPlan | None = None  # a sketch, where anything is unchecked
    is_without_data: bool = False  # the plan is for a round number of cases, since a query would give the real ones
    next_times: list[datetime] = field(default_factory=list)  # of a flow
    is_unused: bool = False  # no spec names this shared file, so little of it could be checked

    @property
    def is_of_first_cases(self) -> bool:
        """Whether the plan leaves out the rest of the data, which is too large to be read at each pause."""
        return any(READ_ALL_DATA in remark.text for remark in self.unchecked)


def check_while_typing(files: WorkspaceFiles, draft: Draft, store_url: str) -> CheckedDraft:
    """Check a text without running a query or the user's code, and without calling or downloading anything."""
    with reading_workspace():
        return _check(files, draft, store_url, is_typing=True)


def check_fully(files: WorkspaceFiles, draft: Draft, environment: Environment) -> CheckedDraft:
    """Check a text as `check` would. It runs the user's code and query, so it belongs in a process of its own."""
    return _check(files, draft, environment.store_url, is_typing=False)


def files_of(files: WorkspaceFiles, spec: str) -> list[str]:
    """A spec, and the judges, prompts and models that it seems to name, directly or through one another."""
    shared = {file: (kind, name) for kind in _SHARED for name, file in files.shared(kind).items()}
    found = [spec]
    for file in found:
        text = re.sub(r"(?m)(^|\s)#.*", "", files.open(file).text) if file.endswith("ml") else ""
        found += [other for other, named in shared.items() if other not in found and _names(text, *named)]
    return found


def _names(text: str, kind: Kind, name: str) -> bool:
    key = {"judges": "use", "prompts": "(?:prompt|system)", "models": "model"}[kind]
    return bool(re.search(rf"""{key}["']?:\s*["']?{re.escape(name)}(?![\w/-])""", text))


def _check(files: WorkspaceFiles, draft: Draft, store_url: str, *, is_typing: bool) -> CheckedDraft:
    file = files.open(draft.file)
    checked, texts = CheckedDraft(), {file.source: draft.text}
    if file.kind in _SHARED:
        specs = sorted(files.names("specs"), key=lambda spec: spec != draft.spec)
        checked.spec = next((spec for spec in specs if _uses(files, spec, file.name)), None)
        checked.is_unused = checked.spec is None or not file.source.exists()
    stand_in = files.root / "specs" / "(any spec)"
    texts[stand_in] = _spec_around(file)
    try:
        with unsaved(texts, is_typing=is_typing):
            if file.kind == "flows":
                checked.next_times = RecurringFlow.read(file.source).schedule.next_times()
            elif not checked.is_unused:
                checked.plan = check_spec(files.path(checked.spec or file.name), store_url)
            elif file.source.exists():
                read_settings(stand_in)
    except InvalidInput as error:
        for problem in error.problems:
            if not problem.where.startswith(shown(stand_in)):
                (checked.unchecked if HELD_BACK in problem.what else checked.mistakes).append(_remark(problem, file))
    if checked.unchecked and not (checked.mistakes or checked.is_unused or file.kind == "flows"):
        with unsaved(texts, is_typing=True), sketching(), suppress(InvalidInput):
            _sketch(checked, files.path(checked.spec or file.name), store_url)
    return checked


def _sketch(checked: CheckedDraft, spec: Path, store_url: str) -> None:
    """Add the forecast and the advice, as far as they can be had without the user's code, a query or all the data."""
    if read_settings(spec).dataset.sql:
        checked.plan, checked.is_without_data = check_without_data(spec, store_url, _CASES_OF_A_QUERY), True
    else:
        checked.plan = check_spec(spec, store_url)


def _uses(files: WorkspaceFiles, spec: str, name: str) -> bool:
    try:
        return name in files_of(files, spec)
    except InvalidInput:  # the editor says so when that spec is opened
        return False


def _spec_around(file: EditedFile) -> str:
    """The least spec that has a judge's or a model's file read."""
    name = "/".join(Path(file.name).with_suffix("").parts[2:])
    model = name if file.kind == "models" else "openai/any"
    judge = [{"use": name}] if file.kind == "judges" else []
    return dumps({"name": "any", "dataset": [], "judge_model": model, "judge": judge})


def _remark(problem: Problem, file: EditedFile) -> Remark:
    if found := re.fullmatch(rf"{re.escape(shown(file.source))}(?::(\d+))?", problem.where):
        return Remark(int(found[1]) if found[1] else None, secrets.scrub(f"{problem.what} {problem.fix}".strip()))
    return Remark(None, secrets.scrub(str(problem)))


def file_of_metric(candidates: list[str], metric: str) -> str:
    """Among a spec's files, the judge's file of this name, or else the spec."""
    return next((name for name in candidates if "/judges/" in name and Path(name).stem == metric), candidates[0])
