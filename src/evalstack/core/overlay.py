"""A case as a target answered it. Runs, rescoring, review and the pages all see it through `with_output`."""

from contextlib import suppress
from typing import Any

from evalstack.core.cases import MEASURED, SAID_BESIDE_CALLS, WHY_NO_ANSWER, Fields, as_list, as_text
from evalstack.core.json_values.cells import structure
from evalstack.core.messages import UnknownForm, read_messages
from evalstack.core.messages.turns import is_history, up_to_last_user_turn
from evalstack.core.templating.operands import column_behind

# These describe one answer. Contexts are not among them: a target may be given the data's, and be judged against them.
OF_ONE_ANSWER = frozenset({"output", "tool_calls", SAID_BESIDE_CALLS, *WHY_NO_ANSWER, *MEASURED})


def with_output(case: Fields, produced: Fields, trial: int) -> dict[str, Any]:
    """Lay a target's fields over its case, so that nothing of the recorded answer counts as the target's."""
    answered = {
        name: produced.get(column_behind(name), value) for name, value in case.items() if name not in OF_ONE_ANSWER
    }
    answered.update(produced, trial=trial)
    has_only_recorded_messages = "messages" in case and "messages" not in produced
    if has_only_recorded_messages:
        with suppress(UnknownForm):  # which any metric that reads them will raise
            answered["messages"] = before_the_answer(case)["messages"]
        if answered.get("tool_calls") is None:
            answered["tool_calls"] = []  # or else the calls in those messages would be read as the target's
    elif "messages" in produced and lists_no_calls(produced):
        answered["tool_calls"] = _calls_logged(produced["messages"], case)
    return answered


def lists_no_calls(fields: Fields) -> bool:
    """Whether `tool_calls` is given and empty. That does not outweigh a call which stands in `messages`."""
    return fields.get("tool_calls") is not None and not as_list(structure(fields["tool_calls"]))


def _calls_logged(log: Any, case: Fields) -> list[dict[str, Any]] | None:
    """Those since the case's question. None where a log cannot be read: a metric of calls then gives the cause."""
    try:
        messages, given = read_messages(log), read_messages(before_the_answer(case).get("messages"))
    except UnknownForm:
        return None
    given, own = ([each for each in listed if each.role != "system"] for listed in (given, messages))
    if [each.text for each in own[: len(given)]] == [each.text for each in given]:  # it repeats the history
        own = own[len(given) :]
    return [{"name": call.name, "arguments": call.arguments} for message in own for call in message.calls]


def before_the_answer(case: Fields) -> Fields:
    """A case as a target is given it: a logged conversation ends with the user's last turn."""
    log = case.get("messages")
    if not log or (asked := up_to_last_user_turn(log)) == log:
        return case
    answers = [as_text(answer) for answer in (case.get("output"), *as_list(case.get("reference")))]
    return case if is_history(read_messages(log), as_text(case.get("input")), answers) else {**case, "messages": asked}
