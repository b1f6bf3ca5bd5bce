"""A case as a target answered it. Runs, rescoring, review and the pages all see it through `with_output`."""

from typing import Any

from evalstack.core.cases import MEASURED, Fields
from evalstack.core.operands import column_behind

# These describe one answer. Contexts are not among them: a target may be given the data's, and be judged against them.
OF_ONE_ANSWER = frozenset({"output", "tool_calls", *MEASURED})


def with_output(case: Fields, produced: Fields, trial: int) -> dict[str, Any]:
    """Lay a target's fields over its case, so that nothing of the recorded answer counts as the target's."""
    answered = {
        name: produced.get(column_behind(name), value) for name, value in case.items() if name not in OF_ONE_ANSWER
    }
    answered.update(produced, trial=trial)
    has_only_recorded_messages = "messages" in case and "messages" not in produced
    if has_only_recorded_messages and answered.get("tool_calls") is None:
        answered["tool_calls"] = []  # or else the calls in those messages would be read as the target's
    return answered
