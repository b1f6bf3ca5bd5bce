"""`init`: a commented workspace, from the five questions of the decision path or from a file of answers."""

import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import jinja2

from evalstack.authoring.editor_schema import spec_schema
from evalstack.authoring.profile import Profile
from evalstack.core.errors import invalid, listed
from evalstack.core.files import shown
from evalstack.datasets.columns import Columns, plain
from evalstack.datasets.dataset import Dataset
from evalstack.datasets.readers.files import read_file
from evalstack.datasets.scan import Reading, scan
from evalstack.datasets.source import Source

SCHEMA_FILE = "registry/spec.schema.json"
HEADER = f"# yaml-language-server: $schema=../{SCHEMA_FILE}"
QUESTIONS = {
    "objective": "Does an answer have one correct value?",
    "judge": "Are answers free text, with many valid phrasings?",
    "rag": "Do answers depend on retrieved context?",
    "agent": "Does the system act before it answers?",
    "monitor": "Will this watch production traffic?",
}
_STARTER = Path(__file__).parent / "starter"
_LIKELY = {  # in this order, so that `expected answer` is taken before `answer`
    "reference": r"gold|expect|correct|truth|true_|ideal|reference|^label$|solution",
    "output": r"answer|response|reply|predict|output|generat|completion|actual",
    "input": r"question|query|prompt|input|request|message|^text$",
    "contexts": r"context|passage|document|source",
}


class Proposed(NamedTuple):
    entry: str
    why: str
    is_judge: bool = False


_BY_REFERENCE = {
    "json": [
        Proposed("json_schema", "is it JSON at all?"),
        Proposed("json_fields", "the share of fields that are right"),
    ],
    "number": [Proposed("numeric", "the number in the answer equals the reference")],
    "expression": [Proposed("math", "the answer equals the reference mathematically; needs the extra `math`")],
    "letter": [Proposed("choice", "the answer picks the reference's letter")],
    "label": [Proposed("classification", "accuracy, F1 by class and the confusion matrix")],
    "short": [Proposed("exact_match", "ignoring case and a final full stop"), Proposed("token_f1", "partial credit")],
    "in_a_sentence": [Proposed("contains", "the answer has the reference in it, word for word")],
    "open": [Proposed("rouge", "shared wording: free, but blind to meaning")],
    None: [Proposed("length: {min: 1}", "the answer is not empty")],
}

_STEPS = [Proposed("trajectory", "the expected calls, in order"), Proposed("tool_selection", "the right tools")]


@dataclass
class Draft:
    """Files to create, and what to tell the user of them."""

    spec: Path
    files: dict[Path, str]
    notes: list[str] = field(default_factory=list)


def default_judge() -> str | None:
    """Never a provider's: the user says where their data may go."""
    return "local" if find_spec("sentence_transformers") else None


def with_schema(draft: Draft, folder: Path) -> Draft:
    if not (folder / SCHEMA_FILE).exists():
        draft.files[folder / SCHEMA_FILE] = json.dumps(spec_schema(), indent=1) + "\n"
    if not (folder / ".gitignore").exists():
        draft.files[folder / ".gitignore"] = ".env\n.evalstack/\n"
    return draft


def from_answers(folder: Path, yes: Collection[str], judge: str | None) -> Draft:
    offered = {
        "objective": _BY_REFERENCE["short"],
        "judge": [Proposed("use: correctness", "`evalstack copy correctness` lets you edit it", True)],
        "rag": _rag({"contexts", "reference"}),
        "agent": [*_STEPS, Proposed("task_completion: {field: done}", "a recorded outcome")],
    }
    layers = {layer: metrics if layer in yes else [] for layer, metrics in offered.items()}
    layers["objective"] = layers["objective"] or _BY_REFERENCE[None]
    spec = folder / "specs" / "first.yaml"
    files = {spec: _spec("first", "data/cases.csv", layers, judge, monitored="monitor" in yes)}
    files[folder / "specs" / "data" / "cases.csv"] = (_STARTER / "cases.csv").read_text()
    if "monitor" in yes:
        files[folder / "flows" / "hourly.yaml"] = (_STARTER / "flow.yaml").read_text()
    return Draft(spec, files, ["Its cases are examples: put your own in specs/data/cases.csv."])


def from_data(folder: Path, file: Path, judge: str | None, given: dict[str, str]) -> Draft:
    columns = _scanned(file, given).columns
    fields = given | _guessed(columns)
    profile = Profile.of(dataset := _scanned(file, fields))
    if not len(dataset):
        raise invalid(shown(file), "There are no cases here.")
    if profile.fields.isdisjoint({"output", "tool_calls", "retrieved_ids"}):
        fix = f"Name it with --field output=COLUMN. The columns are: {listed(columns.found)}."
        raise invalid(shown(file), "No column seems to hold the answers.", fix)
    has_output = "output" in profile.fields
    kind = "in_a_sentence" if profile.references == "short" and not profile.outputs_are_short else profile.references
    layers = {
        "objective": _BY_REFERENCE[kind] if has_output else [],
        "judge": _free_text(profile, judge) if has_output else [],
        "rag": _rag(profile.fields),
        "agent": _agent(profile.fields, judge),
    }
    name = re.sub(r"[^\w-]+", "-", file.name.partition(".")[0]).strip("-").lower() or "first"
    spec = folder / "specs" / f"{name}.yaml"
    path = Path(os.path.relpath(file, spec.parent)).as_posix()
    text = _spec(name, path, layers, judge, fields=fields, slices=profile.groupings[:2])
    read_as = ", ".join(f"{column} as {name}" for name, column in dataset.columns.mapping.items())
    return Draft(spec, {spec: text}, [f"Read {len(dataset):,} cases, taking {read_as}."])


def _scanned(file: Path, fields: dict[str, str]) -> Dataset:
    source = Source(path=file.name, fields=fields)
    return scan(Reading(source, lambda: read_file(file, source)))


def _guessed(columns: Columns) -> dict[str, str]:
    """Only where exactly one column fits."""
    free, guesses = [name for name in columns.found if name not in columns.mapping.values()], {}
    for name, pattern in _LIKELY.items():
        fitting = [column for column in free if re.search(pattern, plain(column)) and not plain(column).endswith("_id")]
        if name not in columns.mapping and len(fitting) == 1:
            guesses[name] = fitting[0]
        free = [column for column in free if column not in fitting]
    return guesses


def _free_text(profile: Profile, judge: str | None) -> list[Proposed]:
    if profile.references == "open" or (profile.references == "short" and not profile.outputs_are_short):
        return [Proposed("use: correctness", "agrees with the reference, in any words", True)]
    if profile.references is not None:
        return []
    if judge != "local":
        return [Proposed("use: helpfulness", "`evalstack copy helpfulness` lets you edit it", True)]
    rubric = 'rubric: {id: on_topic, criteria: "The answer is about the question.", scale: pass_fail}'
    return [Proposed(rubric, "put your own criteria here", True)] if "input" in profile.fields else []


def _rag(fields: Collection[str]) -> list[Proposed]:
    options = {
        ("contexts",): Proposed("faithfulness", "the share of claims that the contexts support", True),
        ("contexts", "reference"): Proposed("context_recall", "did retrieval find what the answer needs?", True),
        ("retrieved_ids", "relevance"): Proposed("retrieval", "nDCG of the ranking"),
    }
    return [proposed for needs, proposed in options.items() if all(need in fields for need in needs)]


def _agent(fields: Collection[str], judge: str | None) -> list[Proposed]:
    if "tool_calls" not in fields:
        return []
    steps = _STEPS if "expected_tool_calls" in fields else []
    return steps if judge == "local" else [*steps, Proposed("task_completion", "a judge reads the steps", True)]


def _spec(name: str, path: str, layers: dict[str, list[Proposed]], judge: str | None, **more: object) -> str:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False).replace("${", "$${")
    metrics = [metric for layer in layers.values() for metric in layer]
    first = metrics[0].entry.removeprefix("use: ").partition(":")[0] if metrics else "..."
    facts = {
        "header": HEADER,
        "questions": QUESTIONS,
        "first": first,
        "has_judges": any(metric.is_judge for metric in metrics),
    }
    template = environment.from_string((_STARTER / "spec.yaml.j2").read_text())
    return template.render(name=name, path=path, layers=layers, judge=judge, **facts, **more)
