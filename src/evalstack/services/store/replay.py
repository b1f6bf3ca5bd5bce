"""`audit --replay`: asking a judge's model the stored requests again. Nothing of it is stored."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from pydantic import ValidationError

from evalstack.core.cases import Fields
from evalstack.core.errors import CaseError, InvalidInput, Skip, invalid
from evalstack.core.messages.answers import bare_answer
from evalstack.core.process.event_loop import run_to_end
from evalstack.core.results.calls import Call, MemoryCallLog
from evalstack.core.results.scores import Score
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.redaction import masked, revealed
from evalstack.core.templating.templates import Prompt
from evalstack.engine.forecast import refuse_uncallable
from evalstack.labels.review import judged_cases
from evalstack.models.budget import Budget
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.gateway import Gateway, Reply, Request, Session
from evalstack.models.model import Model
from evalstack.registry.connection.store import Store
from evalstack.registry.images import StoredImages
from evalstack.registry.records import StoredRun, metric_steps
from evalstack.registry.run_data import runs
from evalstack.reports.audit import Audit
from evalstack.specs.loader import read_models
from evalstack.tasks import catalog
from evalstack.tasks.judging.judge import Judge, together
from evalstack.tasks.judging.labelling import field_of
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import outcome_of
from evalstack.tasks.text.extraction import extracted

T = TypeVar("T")


class Replay(TypedDict):
    """What the judge says today."""

    status: str
    value: float | None
    reason: str | None
    model_served: str | None
    new_requests: int  # later questions that differ from the stored ones, because an earlier reply did
    calls: list[dict[str, Any]]


@dataclass
class _Resending(Session):
    """Sends a request as it was stored. Only one that builds on a new reply is sent as the judge writes it now."""

    stored: list[dict[str, Any]] = field(default_factory=list)
    new_requests: int = 0

    async def ask(self, model: Model, request: Request, read: Callable[[Reply], T], *, sample: int = 0) -> T:
        same = [stored for stored in self.stored if stored["messages"] == masked(request.messages)]
        if same or len(self.stored) == 1:  # another release may have worded its one request otherwise
            request = _as_stored((same or self.stored)[0])
        elif self.calls:
            self.new_requests += 1
        else:
            raise _Unmatched
        return await super().ask(model, request, read, sample=sample)

    async def ask_all(self, model: Model) -> None:
        await together(Session.ask(self, model, _as_stored(stored), dict) for stored in self.stored)


class _Unmatched(Exception):
    """This release does not write the requests that were stored, and so cannot tell which reply answers what."""


def replay(store_url: str | None, audit: Audit, key_variable: str | None = None) -> Replay:
    """Send the requests behind a score again, and read the replies as its judge would."""
    where = f"score {audit['score_id']}"
    requests = _first_requests(audit)
    if audit["altered"]:
        raise invalid(where, "It was altered, so its request is not sent.", "`evalstack verify` names what changed.")
    if not audit["judge_version"] or not requests:
        what = "The store has no request behind it: no provider's model judged it, or its text was removed."
        raise invalid(where, what)
    with closing(Store.read(store_url)) as store, closing(LiteLLMClient()) as client:
        run, log = runs.find(store, audit["run"]), MemoryCallLog()
        model, log.images = _model(run, audit, key_variable), StoredImages(store)
        refuse_uncallable([model], Budget(), "audit --replay", "--replay")
        case = _judged_case(store, run, audit)

        async def ask_again() -> tuple[Score, _Resending]:
            session = _Resending(Gateway(log, Budget(), client), stored=requests)
            try:
                return await _verdict(audit, model, case, session), session
            finally:
                await session.gateway.close()

        score, session = run_to_end(ask_again())
    calls = list({id(call): call for call in session.calls}.values())
    served = sorted({call.model_served for call in calls if call.model_served})
    return {
        "status": score.status,
        "value": score.value,
        "reason": masked(score.reason),
        "model_served": ", ".join(served) or None,
        "new_requests": session.new_requests,
        "calls": [_shown(call) for call in calls],
    }


async def _verdict(audit: Audit, model: Model, case: Fields, session: _Resending) -> Score:
    try:
        if judge := _judge(audit["definition"], model):
            with suppress(_Unmatched):
                return await judge.for_case(case).assess(case, session)
        await session.ask_all(model)
        raise CaseError("This release cannot rebuild the judge from the store, so the new replies are shown unread.")
    except (CaseError, Skip) as error:
        return outcome_of(error)


def _first_requests(audit: Audit) -> list[dict[str, Any]]:
    """Each request once, without those that only asked again for a reply that could be read."""
    first: list[dict[str, Any]] = []
    for call in audit["calls"]:
        messages = (call["request"] or {}).get("messages", [])
        is_judges = messages and call["model_version"] == audit["model_version"]
        if is_judges and not any(messages[: len(earlier["messages"])] == earlier["messages"] for earlier in first):
            first.append(call["request"])
    return first


def _as_stored(request: dict[str, Any]) -> Request:
    return Request(request["messages"], required={name: part for name, part in request.items() if name != "messages"})


def _model(run: StoredRun, audit: Audit, key_variable: str | None) -> Model:
    """The store holds no key. It comes from the spec's file, if that still declares the very same model."""
    declared: list[Model] = []
    with suppress(InvalidInput):
        declared = read_models(Path(run.spec_path)) if Path(run.spec_path).is_file() else []
    model = next((model for model in declared if model.version.hash == audit["model_version"]), None)
    if model and not key_variable:
        return model
    if key_variable and not os.environ.get(key_variable):
        raise invalid("--key-variable", f"The environment variable {key_variable} is not set.")
    stored, key = audit["definition"]["model"], key_variable and os.environ[key_variable]
    if key:
        secrets.remember(key, "api_key")
    with suppress(ValidationError):
        given = {"model": stored["model"], "params": stored.get("params", {}), "api_base": stored.get("endpoint")}
        rebuilt = Model.model_validate((dict(model) if model else given) | {"api_key": key})
        if rebuilt.is_served and rebuilt.version.hash == audit["model_version"]:
            return rebuilt
    what = f"The model {stored['model']} ran on this machine, or has settings that the store does not keep."
    raise invalid(
        f"score {audit['score_id']}", what, f"A provider's model can be replayed once {run.spec_path} has it."
    )


def _judge(definition: dict[str, Any], model: Model) -> Judge | None:
    """The judge that a version describes, with the prompts that it had then."""
    kind = catalog.installed(definition["metric"]) if definition["metric"] in catalog.built_in() else None
    if kind is None or not issubclass(kind, Judge):
        return None
    # A version holds only the prompts that were used, and the defaults of the others lie in a workspace.
    prompts = {
        name: Prompt((("user", ""),)) for name, option in kind.model_fields.items() if option.annotation is Prompt
    }
    prompts |= {
        name: Prompt(
            tuple((message["role"], message["template"]) for message in prompt["messages"]),
            tuple(sorted(prompt.get("includes", {}).items())),
        )
        for name, prompt in definition["prompt"].items()
    }
    options = revealed(definition["options"])
    try:
        scale = {"scale": Scale.from_content(options["scale"])} if isinstance(options.get("scale"), dict) else {}
        return kind.model_validate(options | scale | prompts | {"model": model})
    except (ValueError, AttributeError):  # the second where an option names something in a workspace
        return None


def _judged_case(store: Store, run: StoredRun, audit: Audit) -> Fields:
    """The fields that the judge saw."""
    steps = runs.steps_of(store, run.number)
    step = next(
        step for step in metric_steps(steps) if (step.metric, step.target) == (audit["metric"], audit["target"])
    )
    [case] = judged_cases(store, step, steps, [(audit["position"], audit["trial"])])
    sources = {name: field_of(*source) for name, source in step.settings.inputs.items()}
    view: dict[str, Any] = revealed({name: case[source] for name, source in sources.items() if source in case})
    view |= {name: bare_answer(view[name], case) for name in view.keys() & {"output", "a", "b"}}
    if "output" in step.settings.inputs:
        extract = audit["definition"].get("extract")
        view["output"] = extracted(extract, view.get("output")) if extract else view.get("output")
    return view


def _shown(call: Call) -> dict[str, Any]:
    shown: dict[str, Any] = masked(asdict(call) | {"id": None})
    return shown
