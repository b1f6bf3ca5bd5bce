"""Outputs that would pass a metric without being an answer. Whether the spec means to score one shows only here."""

import re
from typing import Any

from evalstack.core.cases import HELD_ERROR, UNRECORDED, Fields, as_list, as_text, excerpt, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.messages.chains import answer_beside_its_material
from evalstack.core.messages.failures import error_in_columns, has_no_answer, lone_error
from evalstack.core.messages.reading import messages_to_show
from evalstack.core.messages.turns import is_history
from evalstack.core.secrecy import secrets
from evalstack.engine.compiler.plan import Step
from evalstack.tasks.judging.judge import Judge
from evalstack.tasks.metric import Metric
from evalstack.tasks.metrics.structured import JsonFields, JsonSchema
from evalstack.tasks.search import Search
from evalstack.tasks.user_code.custom import Custom


class UnfitOutputs:
    """Refuses them for one step."""

    def __init__(self, step: Step, metric: Metric, *, is_recorded: bool) -> None:
        self._columns = {source.name for source in step.inputs.values() if source.kind == "field"}
        self._is_recorded = is_recorded and bool(self._columns)
        output = step.inputs.get("output")
        self._output, self._reads_output = output.name if output else "output", output is not None
        self._reads_reference = "reference" in step.inputs
        # A key that the metric picks out, or requires, is a part of the answer.
        asks_for = metric.options() if isinstance(metric, Search) and not metric.is_ban else None
        self._named = set(re.findall(r"\w+", as_text([metric.extract, asks_for])))
        is_users_code = isinstance(metric, Custom) or getattr(metric, "verifier", None)
        knows_structure = metric.extract or is_users_code or isinstance(metric, JsonSchema | JsonFields)
        self._reads_as_text = self._reads_output and not (knows_structure or metric.is_ban)
        reads_recorded = is_recorded and self._reads_output and self._output == "output"
        self._needs_answer = reads_recorded and bool(
            "output" in metric.required() or metric.lineage.judge or is_users_code
        )
        self._reads_no_log = self._needs_answer and "messages" not in step.inputs
        # A CSV file holds such a result as text. But a model may be asked to write one, with quotes for a judge.
        self._takes_text_as_said = isinstance(metric, Judge) and not is_recorded

    def refuse(self, fields: Fields) -> None:
        """Raise CaseError for a failure that was recorded as an output, and for a chain's whole result."""
        output = fields.get(self._output)
        if isinstance(output, str) and output[:1].isalnum():  # nearly every case
            return
        if self._is_recorded and (error := self._recorded_error(output, fields)):
            raise CaseError(f'The data has an error and no answer: "{excerpt(secrets.scrub(error))}".')
        if self._needs_answer and UNRECORDED in fields:
            raise CaseError(fields[UNRECORDED])
        if self._reads_no_log and is_blank(output) and _has_logged_answer(fields):
            raise CaseError("`output` is blank, and `messages` ends with an answer. Give that answer as `output`.")
        record = (output if self._takes_text_as_said else structure(output)) if self._reads_as_text else None
        keys = answer_beside_its_material(record, fields) if isinstance(record, dict) else None
        if keys and not self._compares_objects(fields):
            raise CaseError(
                f"The output holds `{keys[1]}` beside `{keys[0]}`, and its words would count as the answer's. "
                f"Give only `{keys[0]}` as `output`, with any passages as `contexts`, or set `extract: $.{keys[0]}`."
            )

    def _recorded_error(self, output: Any, fields: Fields) -> str | None:
        if fields.get("tool_calls") and as_list(structure(fields["tool_calls"])):
            return None
        if HELD_ERROR in fields and self._output == "output":
            return as_text(fields[HELD_ERROR])
        if output is None or has_no_answer({"output": output}):
            is_missed = self._reads_output or self._output in fields
            return error_in_columns(fields, self._columns) if is_missed else None
        asked = {"input": fields.get("input")}
        error = lone_error(structure(output), self._named, asked)
        if not error or self._compares_objects(fields):
            return None
        is_expected = any(each == error or lone_error(each, case=asked) for each in _references(fields))
        return None if is_expected else error

    def _compares_objects(self, fields: Fields) -> bool:
        """Then an output of another form gets the low score that it deserves."""
        return self._reads_reference and any(isinstance(each, dict) for each in _references(fields))


def _has_logged_answer(fields: Fields) -> bool:
    messages = messages_to_show(fields.get("messages"))
    if not messages or is_history(messages, as_text(fields.get("input"))):
        return False
    return messages[-1].role == "assistant" and not messages[-1].calls and bool(messages[-1].text.strip())


def _references(fields: Fields) -> list[Any]:
    return [structure(each) for each in as_list(structure(fields.get("reference")))]
