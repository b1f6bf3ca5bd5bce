"""Did the agent get the task done?"""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields
from evalstack.core.errors import Skip
from evalstack.core.json_values.cells import structure
from evalstack.core.results.scores import Score
from evalstack.tasks.judging.scales import PASS_FAIL, ScaleOption
from evalstack.tasks.metric import Metric, Need
from evalstack.tasks.metrics.rubric import CONVERSATION, Rubric
from evalstack.tasks.text.outcomes import outcome
from evalstack.tasks.text.values import within
from evalstack.tasks.user_code.code import FunctionOption
from evalstack.tasks.user_code.custom import VersionOption, as_score, call, parameters
from evalstack.tasks.user_code.given_function import GivenFunction
from evalstack.tasks.watching.watched_code import WatchedCode

_DONE = (
    "Everything that the user asked for was done, or was declined for a reason that the conversation gives. "
    "Tool results are the evidence: the assistant's own word that something was done counts for nothing."
)


class TaskCompletion(Metric):
    """Whether the task was done: by a recorded outcome, a final state, your own verifier, or a judge.

    With none of these options a judge reads the conversation, and takes the options of `rubric`. With `repeats`, or a
    `trial` column, the report adds pass^k (all of k trials succeed) and pass@k (at least one does).
    """

    name = "task_completion"
    layer = "agent"
    revision = 2
    needs = ()
    never_templated = ("field", "state", "expected_state", "verifier", "version")
    field: str | None = Field(None, description="The column that holds the outcome: true or false, or from 0 to 1.")
    state: str | None = Field(None, description="The field that holds the final state. It may have further keys.")
    expected_state: str = Field("expected_state", description="The column that holds the state wanted.")
    verifier: FunctionOption | None = Field(
        None, description="A function in tasks/, written as a metric of your own is."
    )
    version: VersionOption = None

    @classmethod
    def for_options(cls, options: Mapping[str, Any]) -> type[Metric]:
        return _JudgedCompletion if {"field", "state", "expected_state", "verifier"}.isdisjoint(options) else cls

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.field, self.state, self.verifier)) > 1:
            raise ValueError("Give only one of `field`, `state` and `verifier`.")
        return self

    def _identity(self) -> dict[str, Any]:
        """The second revision concerns only states, and a verifier's calls may cost money."""
        return super()._identity() | ({"revision": 1} if self.field or self.verifier else {})

    @property
    def is_light(self) -> bool:
        return self.verifier is None

    def watched_code(self) -> WatchedCode | None:
        return self.verifier.watched if self.verifier else None

    @property
    def has_named_version(self) -> bool:
        return self.version is not None

    @property
    def is_reusable(self) -> bool:
        return not isinstance(self.verifier, GivenFunction)

    def required(self) -> tuple[Need, ...]:
        if self.verifier:
            return tuple(parameters(self.verifier.loaded).needed)
        return (self.field,) if self.field else (self.state or "state", self.expected_state)

    def outcomes(self) -> list[str]:
        return [self.field or self.state or "state", *super().outcomes()]

    def optional(self) -> tuple[str, ...]:
        return tuple(parameters(self.verifier.loaded).optional) if self.verifier else ()

    def score(self, case: Fields) -> Score:
        if self.verifier:
            with self.verifier.watched.scoring():
                return as_score(call(self.verifier.loaded, self.verifier, dict(case)))
        if self.field:
            return Score(outcome(case.get(self.field), self.field))
        wanted, reached = (structure(case.get(name)) for name in (self.expected_state, self.state or "state"))
        if wanted is None or wanted == "":
            raise Skip(f"The case has no {self.expected_state}.")
        holds = partial(within, empty_is_exact=True)
        if holds(wanted, reached):
            return Score(1.0)
        are_objects = isinstance(wanted, dict) and isinstance(reached, dict)
        differing = [key for key in wanted if not holds({key: wanted[key]}, reached)] if are_objects else []
        return Score(
            0.0, f"The final state differs in {', '.join(differing)}." if differing else "The final state differs."
        )


class _JudgedCompletion(Rubric):
    name = "task_completion"
    revision = 2
    criteria: str | None = _DONE
    scale: ScaleOption = PASS_FAIL
    over: Literal["answer", "conversation"] | None = "conversation"

    @property
    def calls_are_context(self) -> bool:
        return False

    def required(self) -> tuple[Need, ...]:
        return tuple(
            ("messages", "tool_calls", "output") if need in ("messages", CONVERSATION) else need
            for need in super().required()
        )

    def _prepared(self, case: Fields) -> dict[str, Any]:
        if case.get("messages") or case.get("tool_calls"):
            return super()._prepared(case)
        idle = [{"role": "user", "content": case.get("input")}, {"role": "assistant"}]
        return super()._prepared({**case, "messages": idle})
