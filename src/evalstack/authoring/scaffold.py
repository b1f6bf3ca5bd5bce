"""`init`: a commented workspace, from the five questions of the decision path or from a file of answers."""

import json
import os
import re
import shlex
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import jinja2

from evalstack.authoring.data_file import read_data
from evalstack.authoring.drafts import HEADER, Draft, TargetToFillIn
from evalstack.authoring.profile import Profile
from evalstack.core.disk.files import shown
from evalstack.core.errors import invalid, listed
from evalstack.core.json_values.jsontext import dumps
from evalstack.models.catalog import SUGGESTED_MODEL

QUESTIONS = {
    "objective": "Does an answer have one correct value?",
    "judge": "Are answers free text, with many valid phrasings?",
    "rag": "Do answers depend on retrieved context?",
    "agent": "Does the system act before it answers?",
    "monitor": "Will this watch production traffic?",
}
_OF_A_RAG_SYSTEM = (
    "a mapping with `output`, `contexts` and `retrieved_ids`.\n\n"
    "    `contexts` are the texts that it retrieved, and `retrieved_ids` their files' paths within the folder.\n"
    "    Both go from best to worst"
)
_STARTER = Path(__file__).parent / "starter"


class Answers(NamedTuple):
    """What a person has said in a form, in place of guesses."""

    name: str
    yes: Collection[str]  # keys of QUESTIONS
    target: str | None  # in YAML, for data that has no answers


class Proposed(NamedTuple):
    """A metric for the new spec: its entry in YAML, and the comment beside it."""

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

_CORRECTNESS = Proposed("use: correctness", "agrees with the reference, in any words", True)
_STEPS = [Proposed("trajectory", "the expected calls, in order"), Proposed("tool_selection", "the right tools")]


def default_judge() -> str | None:
    """The local judge, where it is installed. Never a provider's: the user says where their data may go."""
    return "local" if find_spec("sentence_transformers") else None


def from_answers(folder: Path, yes: Collection[str], judge: str | None) -> Draft:
    """A workspace with example cases, for the questions that were answered with yes."""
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
    notes = ["Its cases are examples: put your own in specs/data/cases.csv."]
    if "agent" in yes:
        example = jinja2.Template((_STARTER / "agent.yaml.j2").read_text(), keep_trailing_newline=True)
        files[folder / "specs" / "agent.yaml"] = example.render(header=HEADER, suggested=SUGGESTED_MODEL)
        files[folder / "tasks" / "shop.py"] = (_STARTER / "shop.py.txt").read_text()
        notes.append("specs/first.yaml scores logged steps. specs/agent.yaml talks to an agent, whose tools run.")
    return Draft(spec, files, notes)


def from_data(
    folder: Path, file: Path, judge: str | None, given: dict[str, str], answers: Answers | None = None
) -> Draft:
    """A spec for a file of cases, traces or another tool's log. `given` has the columns that the user has named."""
    name, data = answers.name if answers else spec_name(file), read_data(file, given, guess=not answers)
    draft, profile = Draft(folder / "specs" / f"{name}.yaml", {}, [data.summary]), data.profile
    path = Path(os.path.relpath(file, draft.spec.parent)).as_posix()
    if data.log:
        path = f"data/{name}.jsonl"
        draft.files[draft.spec.parent / path] = "".join(f"{dumps(case)}\n" for case in data.log.cases)

    target, produced, written_target = None, set[str](), None
    if not profile.has_answers:
        if profile.fields.isdisjoint({"input", "messages"}):
            found = listed(data.dataset.columns.found)
            fix = f"Name one with --field input=COLUMN or --field output=COLUMN. The columns are: {found}."
            raise invalid(shown(file), "No column seems to hold the questions or the answers.", "" if answers else fix)
        if answers and answers.target:
            written_target, produced = answers.target, {"output"}
        else:
            target, produced = _target_for(name, profile)
            draft.files[folder / target.file] = target.source
            draft.notes.append(
                f"To fill in: the call to your system, in {target.file}, as no column seems to hold its answers. "
                "If one does, name it with --field output=COLUMN."
            )
    layers = layers_for(profile, judge, produced)
    text = _spec(
        name,
        path,
        _as_answered(layers, answers.yes, profile) if answers else layers,
        judge,
        fields=data.fields,
        slices=profile.groupings[:2],
        target=target,
        written_target=written_target,
        is_traces=data.is_traces,
        is_confirmed=bool(answers),
        monitored=bool(answers and "monitor" in answers.yes),
    )
    draft.files = {draft.spec: text} | draft.files
    return draft


def layers_for(profile: Profile, judge: str | None, produced: Collection[str]) -> dict[str, list[Proposed]]:
    """The metrics that suit some data, together with the fields that a target gives."""
    available = profile.fields.union(produced)
    has_output = "output" in available
    is_prose = profile.references == "short" and not (profile.outputs_are_short and profile.has_answers)
    return {
        "objective": _objective(profile, is_prose) if has_output else [],
        "judge": _free_text(profile, is_prose, judge) if has_output or "messages" in available else [],
        "rag": _rag(available),
        "agent": _agent(available, judge),
    }


def _as_answered(
    layers: dict[str, list[Proposed]], yes: Collection[str], profile: Profile
) -> dict[str, list[Proposed]]:
    """A person's answers decide the layers, and the data decides their metrics."""
    offered = layers | {"judge": layers["judge"] or ([_CORRECTNESS] if profile.references else [])}
    if lacking := next((layer for layer, metrics in offered.items() if layer in yes and not metrics), None):
        fix = "Choose the column that it needs, or answer no."
        raise invalid("", f"The data has nothing to score for “{QUESTIONS[lacking]}”", fix)
    chosen = {layer: metrics if layer in yes else [] for layer, metrics in offered.items()}
    return chosen | {"objective": chosen["objective"] or _BY_REFERENCE[None]}


def from_documents(folder: Path, documents: Path, judge: str | None, answers: Answers | None = None) -> Draft:
    """A RAG spec for the cases that `generate` will write. No model is called here."""
    name = answers.name if answers else spec_name(documents.resolve())
    spec, path = folder / "specs" / f"{name}.yaml", f"data/{name}.jsonl"
    target = TargetToFillIn(name, ["input"], _OF_A_RAG_SYSTEM)
    answerable = "when: \"kind != 'unanswerable'\""
    refusal = [] if judge == "local" else [Proposed("refusal", "declines the unanswerable, and nothing else", True)]
    layers = {
        "judge": [Proposed(f"{{use: correctness, {answerable}}}", "agrees with the reference", True), *refusal],
        "rag": [
            Proposed(f"retrieval: {{measure: recall, {answerable}}}", "were the quoted documents retrieved?"),
            Proposed(f"faithfulness: {{{answerable}}}", "the share of claims that the contexts support", True),
        ],
    }
    if answers and answers.target:
        layers["rag"] = layers["rag"] if "rag" in answers.yes else []
        return Draft(spec, {spec: _spec(name, path, layers, judge, slices=["kind"], written_target=answers.target)})
    text = _spec(name, path, layers, judge, slices=["kind"], target=target)
    notes = [
        "There are no cases yet. `generate` has a model write them, and so sends it passages of your documents.",
        f"To fill in: the call to your system, in {target.file}.",
    ]
    model = judge if judge and judge != "local" else SUGGESTED_MODEL
    command = ["evalstack", "generate", shown(documents), "-n", "50", "--model", model, "-o", shown(spec.parent / path)]
    return Draft(spec, {spec: text, folder / target.file: target.source}, notes, shlex.join(command))


def spec_name(source: Path) -> str:
    """The name of a spec for this file or folder."""
    return re.sub(r"[^\w-]+", "-", source.name.partition(".")[0]).strip("-").lower() or "first"


def _target_for(name: str, profile: Profile) -> tuple[TargetToFillIn, set[str]]:
    """With the fields that it must give, so that all that the data expects can be checked."""
    checked_by = {"tool_calls": "expected_tool_calls", "retrieved_ids": "relevance"}
    produced = ["output", *(field for field, expected in checked_by.items() if expected in profile.fields)]
    reads = [*(field for field in ("input", "messages", "contexts") if field in profile.fields), *profile.choices]
    returns = f"a mapping with {listed(produced)}" if len(produced) > 1 else "its answer"
    return TargetToFillIn(name, reads, returns), set(produced)


def _objective(profile: Profile, is_prose: bool) -> list[Proposed]:
    if profile.references != "letter":
        return _BY_REFERENCE["in_a_sentence" if is_prose else profile.references]
    [proposed], options = _BY_REFERENCE["letter"], []
    if profile.first_index is not None:
        options.append(f"first_index: {profile.first_index}")
        proposed = proposed._replace(why=f"the answer picks the right choice; check that {profile.first_index} means A")
    if len(profile.choices) == 1 and profile.choices != ["choices"]:
        options.append(f"fields: {{choices: {dumps(profile.choices[0])}}}")
    return [proposed._replace(entry=f"choice: {{{', '.join(options)}}}") if options else proposed]


def _free_text(profile: Profile, is_prose: bool, judge: str | None) -> list[Proposed]:
    if profile.references == "open" or is_prose:
        return [_CORRECTNESS]
    if profile.references is not None:
        return []
    if judge != "local":
        return [Proposed("use: helpfulness", "`evalstack copy helpfulness` lets you edit it", True)]
    criteria = "The answer is on the same topic as the question."
    rubric = f'rubric: {{id: on_topic, criteria: "{criteria}", scale: pass_fail}}'
    return [Proposed(rubric, "put your own criteria here", True)] if profile.fields & {"input", "messages"} else []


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
    first = re.findall(r"(?:use: )?(\w+)", metrics[0].entry)[0] if metrics else "..."
    facts = {
        "header": HEADER,
        "questions": QUESTIONS,
        "first": first,
        "suggested": SUGGESTED_MODEL,
        "has_judges": any(metric.is_judge for metric in metrics),
    }
    template = environment.from_string((_STARTER / "spec.yaml.j2").read_text())
    return template.render(name=name, path=path, layers=layers, judge=judge, **facts, **more)
