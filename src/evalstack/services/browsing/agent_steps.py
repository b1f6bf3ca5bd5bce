"""An agent's calls with their results, as each metric that scored them marks them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from evalstack.core.cases import Fields, as_list
from evalstack.core.errors import CaseError
from evalstack.core.messages import ToolCall, read_messages
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep
from evalstack.services.browsing.case_rows import Answer
from evalstack.tasks import catalog
from evalstack.tasks.agents.marks import Mark, MarksCalls
from evalstack.tasks.agents.trajectories import Outcome, calls_expected, calls_made, outcome_of_call


@dataclass
class AgentStep:
    """A call that was made, or one that was expected and missed."""

    made: ToolCall | None
    outcome: Outcome | None = None
    expected: ToolCall | None = None  # where a metric missed it, or holds that the call differs from it
    marks: dict[str, Mark] = field(default_factory=dict)  # by metric


def agent_steps(store: Store, answer: Answer) -> list[AgentStep]:
    """The calls made, in their order, and then those that were missed."""
    steps: list[AgentStep] = []
    with suppress(CaseError):  # the scores beside them say what cannot be read
        made = calls_made(answer.fields)
        steps = [AgentStep(call, outcome) for call, outcome in zip(made, _outcomes(answer.fields, made), strict=True)]
    missed: dict[str, AgentStep] = {}
    for score in answer.scores:
        if score.stored.status != "scored" or (metric := _marking_metric(store, score.step)) is None:
            continue
        sources = score.step.settings.inputs.items()
        seen = {name: answer.fields.get(source) for name, (kind, source) in sources if kind == "field"}
        with suppress(CaseError):
            if calls_made(seen) != [step.made for step in steps]:  # it was told to read other calls than these
                continue
            expected = calls_expected(seen)
            for mark in metric.marks(seen):
                wanted = None if mark.expected is None else expected[mark.expected]
                if mark.made is None:
                    step = missed.setdefault(f"{mark.expected} {wanted}", AgentStep(None))
                else:
                    step = steps[mark.made]
                step.marks[score.stored.metric] = mark
                step.expected = step.expected or (wanted if mark.tone == "wrong" else None)
    return [*steps, *missed.values()]


def _marking_metric(store: Store, step: StoredStep) -> MarksCalls | None:
    """The metric as it scored this step, unless it marks no calls or has been revised since."""
    kind = catalog.aggregating(step.settings.kind)
    stored = (versions.content(store, step.version) or {}) if hasattr(kind, "marks") else {}
    metric = kind(**stored["options"]) if stored and stored.get("revision") == kind.revision else None
    return metric if isinstance(metric, MarksCalls) else None


def _outcomes(fields: Fields, made: list[ToolCall]) -> Iterator[Outcome | None]:
    """The result of each call: the one that it carries, or else that in the messages."""
    messages = read_messages(fields.get("messages"))
    results = {id(message.answers): Outcome(message.text, message.failed) for message in messages if message.answers}
    logged = [call for message in messages for call in message.calls]
    # A log may begin with earlier turns, whose calls are not among these.
    logged = logged[max(len(logged) - len(made), 0) :]
    is_same = [(call.name, call.arguments) for call in logged] == [(call.name, call.arguments) for call in made]
    given = as_list(fields.get("tool_calls"))
    for at in range(len(made)):
        carried = outcome_of_call(given[at]) if given else None
        yield carried or (results.get(id(logged[at])) if is_same else None)
