"""JSON outputs: is the form valid, and are the values right?"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, ValidationInfo

from evalstack.core.cases import Fields, as_text, excerpt
from evalstack.core.disk.yamltext import read_yaml
from evalstack.core.errors import InvalidInput, Skip
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode
from evalstack.core.options import names
from evalstack.core.results.scores import Score
from evalstack.core.templating.templates import Verbatim
from evalstack.tasks.metric import Metric, Totals
from evalstack.tasks.search import Search
from evalstack.tasks.text.extraction import json_within, parse_json
from evalstack.tasks.text.schemas import (
    check_schema,
    first_violation,
    refuse_misspelt_keywords,
    refuse_schema_without_rules,
)
from evalstack.tasks.text.values import same
from evalstack.tasks.text.words import Normalization, normalized

_ABSENT = object()
_FIELDS_LISTED = 50


def _schema(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, str) and re.fullmatch(r"[^{]+\.(json|ya?ml)", given) and hasattr(info.context, "path"):
        try:
            given = read_yaml(names(info).path(given)).data
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        given = Verbatim(given) if isinstance(given, dict) else given
    given = {"true": True, "false": False}.get(given.lower(), structure(given)) if isinstance(given, str) else given
    if not isinstance(given, dict | bool):
        raise ValueError(
            "A schema is a mapping or JSON text. The spec, but not a case, may name a .json or .yaml file."
        )
    check_schema(given)
    refuse_misspelt_keywords(given)
    refuse_schema_without_rules(given)
    return given


def _violation(schema: Any, document: Any) -> str | None:
    try:
        found = first_violation(schema, document, checks_formats=True)
    except (UnicodeError, ValueError) as unreadable:  # a lone surrogate, or nesting past the validator's depth
        return f"The output cannot be validated: {excerpt(str(unreadable))}."
    return found and f"At {found[0]}: {excerpt(found[1], 200)}."


Schema = Annotated[Any, PlainValidator(_schema, json_schema_input_type=dict[str, Any] | str | bool)]


class JsonSchema(Search):
    """1 when the output is JSON that a schema allows. Valid is not correct: `json_fields` tells that.

    The whole output must parse, as it must for a program that reads it; `extract: json` allows text around it. The
    draft is the one that `$schema` names, or 2020-12. No `$ref` is ever fetched. A `format` such as `date` or
    `email` is checked, unless `$schema` names 2019-09 or 2020-12, in which it is only a note. A misspelt keyword such
    as `requried` is refused; a key of your own can start with `x-`.
    """

    name = "json_schema"
    revision = 2
    needs = ("output",)
    main_option = "schema"
    libraries = ("jsonschema-rs",)
    schema_: Schema = Field(True, alias="schema", description="A schema, or its file. By default any JSON passes.")
    negate: bool = Field(False, description="Score 1 when the output is not such JSON.")

    def check(self, case: Fields) -> Score:
        score = self._validated(case)
        if not self.negate:
            return score
        return Score(float(not score.value), "The output is such JSON." if score.value else None, counts=score.counts)

    def _validated(self, case: Fields) -> Score:
        try:
            document = parse_json(case["output"])
        except ValueError as error:
            is_fenced = "```" in as_text(case["output"])
            hint = " It has a code block, which `extract: json` would read." if is_fenced else ""
            return Score(0.0, f"The output is not JSON: {error}.{hint}", counts={"parses": 0})
        violation = _violation(self.schema_, document)
        return Score(float(not violation), violation, counts={"parses": 1})


class JsonFields(Metric):
    """The share of the reference's fields, at any depth, that the output has right.

    The JSON may stand in a code block or in prose, and of several blocks the last counts. An output without any
    scores 0. Lists are compared item by item, and an item too many is a wrong field.
    The report lists the fields that are most often wrong.
    """

    name = "json_fields"
    revision = 2
    schema_: Schema | None = Field(
        None, alias="schema", description="Also report the share that is valid by this schema."
    )
    normalize: Normalization = Field("none", description="For text values, as in `exact_match`.")
    extra: Literal["ignore", "wrong"] = Field("ignore", description="Keys that the reference lacks.")

    def score(self, case: Fields) -> Score:
        expected = structure(case["reference"])
        if not isinstance(expected, dict | list):
            raise Skip("The reference is not a JSON object or list.")
        try:
            given = json_within(case["output"])
        except ValueError:
            given = _ABSENT
        compared = list(self._compare("", expected, given))
        differing = [(path, wanted, got) for path, wanted, got in compared if not self._same(wanted, got)]
        wrong = {path: f"got {_shown(got)}, expected {_shown(wanted)}" for path, wanted, got in differing}
        counts = Counter(f"#seen:{_general(path)}" for path, _, _ in compared)
        counts.update(f"#wrong:{_general(path)}" for path, _, _ in differing)
        counts.update(parses=int(given is not _ABSENT), all_right=int(not wrong))
        if self.schema_ is not None:
            counts["valid"] = int(given is not _ABSENT and not _violation(self.schema_, given))
        reason = "; ".join(f"{path or 'the whole'}: {what}" for path, what in list(wrong.items())[:3])
        reason = "The output holds no JSON." if given is _ABSENT else reason
        return Score(1 - len(differing) / len(compared), reason or None, {"wrong": wrong} if wrong else None, counts)

    def _compare(self, path: str, wanted: Any, got: Any) -> Iterator[tuple[str, Any, Any]]:
        if isinstance(wanted, dict) and wanted:
            got = got if isinstance(got, dict) else {}
            for key in wanted | got if self.extra == "wrong" else wanted:
                yield from self._compare(f"{path}.{key}".lstrip("."), wanted.get(key, _ABSENT), got.get(key, _ABSENT))
        elif isinstance(wanted, list) and wanted:
            for index, pair in enumerate(zip_longest(wanted, got if isinstance(got, list) else [], fillvalue=_ABSENT)):
                yield from self._compare(f"{path}[{index}]", *pair)
        else:
            yield path, wanted, got

    def _same(self, wanted: Any, got: Any) -> bool:
        if isinstance(wanted, str) and isinstance(got, str):
            return normalized(wanted, self.normalize) == normalized(got, self.normalize)
        return same(wanted, got)

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        seen = {
            name.removeprefix("#seen:"): total for name, total in totals.items() if name.startswith("#seen:") and total
        }
        accuracy = sorted((1 - totals.get(f"#wrong:{path}", 0) / total, path) for path, total in seen.items())
        return {"fields": {path: value for value, path in accuracy[:_FIELDS_LISTED]}}


def _general(path: str) -> str:
    return re.sub(r"\[\d+\]", "[]", path)


def _shown(value: Any) -> str:
    return "nothing" if value is _ABSENT else excerpt(encode(value).decode(), 40)
