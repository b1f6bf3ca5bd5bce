"""The `conversation` section: it turns each target into a dialogue, and rules out scores that would mislead."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evalstack.specs.checker import Checker, Place
from evalstack.specs.entries import Entry
from evalstack.specs.names import SpecNames
from evalstack.specs.targets import TargetEntry
from evalstack.tasks.conversations.dialogue import Dialogue
from evalstack.tasks.conversations.settings import Conversation
from evalstack.tasks.conversations.speakers import GIVEN_EACH_TURN
from evalstack.tasks.metrics.agent import CALLS
from evalstack.tasks.metrics.rubric import Rubric
from evalstack.tasks.targets.base import Target
from evalstack.tasks.targets.model import ModelTarget
from evalstack.tasks.targets.python import PythonTarget


def in_conversation(
    given: Any, place: Place, targets: list[TargetEntry], names: SpecNames, checker: Checker
) -> list[TargetEntry]:
    """The targets, each with the user's side that the section declares."""
    conversation = None
    with checker.collecting(place):
        conversation = checker.validate(Conversation, given, place, names)
    if conversation is None:
        return [replace(entry, target=None) for entry in targets]
    if all(entry.is_recorded for entry in targets):
        fix = "Add one under `targets`. Logged conversations are scored from `messages`, without this section."
        checker.add(place, "A conversation needs a target to talk to.", fix)
    return [
        replace(entry, target=_dialogue(entry, entry.target, conversation, checker)) if entry.target else entry
        for entry in targets
    ]


def _dialogue(entry: TargetEntry, target: Target, conversation: Conversation, checker: Checker) -> Dialogue:
    private = conversation.user.private_names() - GIVEN_EACH_TURN if conversation.user else frozenset()
    for name in sorted(private & (target.required() | target.optional())):
        what = f"The target `{entry.name}` reads `{name}`, which only the simulated user may know."
        checker.add(entry.place, what, "Put what the target should know in a column of its own.")
    return Dialogue(target=target.for_conversation(), conversation=conversation)


def check_metrics_of_turns(
    entries: Iterable[Entry], targets: list[TargetEntry], checker: Checker, *, has_logged_turns: bool
) -> None:
    """Report a metric that would take recorded turns for a target's, or calls that are not reported for none."""
    called = [(each.name, each.target) for each in targets if each.target]
    for entry, metric in ((entry, entry.metric) for entry in entries if entry.metric):
        compared = set(metric.compared().values())
        if "output" in compared and called and len(called) == len(targets) and compared.isdisjoint(dict(called)):
            what = f"`{entry.id}` would compare the data's `output`, and no answer of a target."
            checker.add(entry.place, what, f"Name the target `{called[0][0]}`, or add `recorded` to `targets`.")
        for name, target in called:
            is_dialogue, gives = isinstance(target, Dialogue), target.system.provides()
            gives_own_turns = is_dialogue or (isinstance(target, PythonTarget) and not has_logged_turns)
            if isinstance(metric, Rubric) and metric.over == "turns" and not gives_own_turns:
                what = f"`{entry.id}` judges each turn, and the target `{name}` answers only once."
                checker.add(entry.place, what, "Add a `conversation`, or remove `over: turns`.")
            if CALLS in metric.needs and gives.isdisjoint(CALLS) and (is_dialogue or _may_call_unseen(target)):
                what = f"`{entry.id}` reads `tool_calls`, which the target `{name}` does not give."
                checker.add(entry.place, what, "Give a model `tools`, or a service `tool_calls` under `fields`.")
            if is_dialogue and name in compared:
                what = f"`{entry.id}` compares two answers to one question, and each target has its own conversation."
                checker.add(entry.place, what, "Score each with a rubric, and use `evalstack compare`.")


def _may_call_unseen(target: Target) -> bool:
    """Only of a model that is offered no tools is it certain that it calls none."""
    offers = ("functions", "mcp_servers", "web_search_options")
    return not isinstance(target, ModelTarget) or not target.model.params.keys().isdisjoint(offers)
