"""Whatever a file or a reply holds is read or refused in words. The examples were found by fuzzing."""

import json
from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scoring import metric

from evalstack.authoring.promptfoo.convert import convert
from evalstack.core.disk.yamltext import parse_yaml
from evalstack.core.errors import CaseError, InvalidInput
from evalstack.core.json_values import json_paths
from evalstack.core.messages import UnknownForm, as_chat, as_transcript, read_messages, tool_call
from evalstack.core.templating import templates
from evalstack.datasets.readers.traces import read_traces
from evalstack.datasets.source import Source
from evalstack.models.gateway import Unreadable
from evalstack.specs.loader import load
from evalstack.specs.schedules import RecurringFlow
from evalstack.tasks import catalog
from evalstack.tasks.judging.grades import read_grade
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.replies import answer_in
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.text.extraction import extracted

DEEP, DIGITS = "[" * 600 + "]" * 600, "9" * 5000
ODD = [None, True, -1, 0.5, 10**400, float("nan"), "", "x", "\0", "²", "{{", "{{ n }}", "[]", DEEP, DIGITS, "~nobody9"]
ODD += [[], [None], ["{{ n }}"], {}, {"a": [1]}]
CASE = {"input": "q", "output": "a", "reference": "a", "contexts": ["c"], "n": 2}
SPEC = {"name": "t", "dataset": {"cases": [CASE]}, "judge_model": "openai/gpt-4o-mini", "objective": ["exact_match"]}
SPAN = {"traceId": "t", "spanId": "s", "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
SPAN["attributes"] = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "q", "gen_ai.output": "a"}
SCALE = Scale.parse([1, 5])


def places(value, place=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*place, key)
        yield from places(item, (*place, key))


@st.composite
def spoiled(draw, seed):
    """`seed` with one value replaced."""
    within = whole = deepcopy(seed)
    *outer, last = draw(st.sampled_from(list(places(seed))))
    for key in outer:
        within = within[key]
    within[last] = draw(st.sampled_from(ODD))
    return whole


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


@pytest.fixture
def file(tmp_path):
    def write(content, name="odd.yaml"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return write


def traces_in(path):
    return list(read_traces(path.parent, Source(traces=path.name)))


def grade_in(reply):
    return read_grade(answer_in({"content": reply}, JudgedText(CASE)), SCALE)


def test_json_too_deep_to_store_is_not_json():
    assert extracted("json", DEEP) == extracted("json", f"Here: {DEEP}") == ""
    assert tool_call({"name": "f", "arguments": DEEP}).broken
    assert grade_in('{"reason": [[]], "score": 4}').value == 0.75
    with pytest.raises(Unreadable):
        grade_in(f'{{"reason": {DEEP}, "score": 4}}')


@pytest.mark.parametrize("index", ["--1", DIGITS], ids=["two signs", "long"])
def test_a_number_that_is_no_index_leads_nowhere(index):
    assert json_paths.value_at({"a": [1]}, f"a.{index}", "missing") == "missing"


def test_a_template_gives_plain_data():
    assert templates.render("{{ a | map('upper') }}", {"a": ["x"]}) == ["X"]
    assert templates.render("Is {{ a | map('upper') }}", {"a": ["x"]}) == 'Is ["X"]'
    assert templates.render("{{ a, 2 }}", {"a": 1}) == [1, 2]


@pytest.mark.parametrize("template", ["{{ [1, absent] }}", "Is {{ {'a': absent} }}"])
def test_an_unknown_name_within_an_expression_fails_its_case(template):
    templates.names_in(template)
    with pytest.raises(CaseError, match="absent"):
        templates.render(template, {})


def test_a_constant_that_fails_is_refused_with_its_template():
    with pytest.raises(ValueError, match="fails on any case"):
        templates.names_in("{{ not [].absent ~ 1 }}")


@pytest.mark.parametrize(
    ("name", "message"),
    [("~nobody9/x", "unknown user's home"), ("a" * 300, "not a usable path"), ("a\0", "not a usable path")],
    ids=["home", "long", "null"],
)
def test_a_name_that_no_file_can_have(file, name, message):
    for section in ({"dataset": name}, {"judge_model": name.removesuffix("/x")}, {"models": {"m": name}}):
        with pytest.raises(InvalidInput, match=f"odd.yaml:1: .*{message}"):
            load(file(SPEC | section))
    with pytest.raises(InvalidInput, match=message):
        RecurringFlow.read(file({"spec": name, "interval": "1h"}))
    with pytest.raises(InvalidInput, match=message):
        convert((path := file({"prompts": [f"file://{name}"]})).parent, path, None)


@pytest.mark.parametrize("name", sorted(catalog.built_in()))
def test_any_option_may_be_given_a_template(file, name):
    kind = catalog.built_in()[name]
    usual = {"criteria": "Is right."} if name in ("rubric", "pairwise") else {}
    for option in (kind.model_fields | kind.for_options({}).model_fields).keys() - kind.routing:
        for value in ("{{ n }}", ["{{ n }}"]):
            with suppress(InvalidInput):
                load(file(SPEC | {"objective": [{name: usual | {option: value}}]}))


def test_a_list_of_templates_stands_only_for_a_list():
    assert metric("contains", value=["{{ n }}"]).templated == {"value": ["{{ n }}"]}
    with pytest.raises(ValueError, match="valid string"):
        metric("regex", pattern=["{{ n }}"])


def test_braces_in_extract_are_a_pattern(file):
    [wired] = load(file(SPEC | {"objective": [{"exact_match": {"extract": "{{(.*)}}"}}]})).metrics
    assert not wired.metric.templated


def test_an_unknown_version_of_yaml():
    with pytest.raises(InvalidInput, match="version"):
        parse_yaml("a: 1\n%YAML 3.1\n---\n", "odd.yaml")


def test_a_converted_configuration_is_yaml_whatever_was_left_out(file):
    path = file({"prompts": ["[]", "Say it"], "providers": ["openai:gpt-4o"], "odd\a": 1})
    draft = convert(path.parent, path, None)
    assert parse_yaml(draft.files[draft.spec], "spec").data["targets"]["gpt-4o"]["prompt"] == "Say it"


def test_a_ring_of_references_is_left_out(file):
    path = file({"prompts": ["Say it"], "tests": [{"vars": {"a": {"$ref": "#/tests"}, "b": {"$ref": "#/tests"}}}]})
    draft = convert(path.parent, path, None)
    assert "#/tests cannot be resolved" in draft.files[draft.spec]
    assert len(draft.files[draft.spec.parent / "data/promptfoo.jsonl"]) < 200


def test_a_body_too_deep_to_read_stays_text(file):
    path = file({"providers": [{"id": "https", "config": {"body": DEEP}}]})
    draft = convert(path.parent, path, None)
    assert parse_yaml(draft.files[draft.spec], "spec").data["targets"]["service"]["http"]["body"] == DEEP


@pytest.mark.parametrize("terms", range(100, 500, 50))
def test_a_very_long_condition(terms):
    with suppress(ValueError):
        templates.condition_names("--1" * terms)


def test_odd_spans(file):
    with pytest.raises(InvalidInput, match="not a time"):
        traces_in(file(SPAN | {"endTimeUnixNano": "1e999"}, "t.jsonl"))
    with pytest.raises(InvalidInput, match="nested over"):
        traces_in(file(SPAN | {"attributes": {"gen_ai.output": json.loads(DEEP)}}, "t.jsonl"))
    assert traces_in(file(SPAN | {"attributes": SPAN["attributes"] | {f"gen_ai.prompt.{DIGITS}.role": ""}}, "t.jsonl"))


@given(joined('{"score": ', '"reason": ', "Score: ", "4", "/5", "NaN", '"', ", ", "}", "\n", DEEP, DIGITS))
def test_a_reply_is_a_grade_or_unreadable(reply):
    with suppress(Unreadable):
        assert 0 <= grade_in(reply).value <= 1


@given(joined("n", "absent", "1", ",", "[", "]", ".a", " | list", " not ", " > ", "~", "}}", "{{"))
def test_an_expression_that_is_accepted_fails_only_its_case(text):
    for check, use, source in (
        (templates.condition_names, templates.holds, text),
        (templates.names_in, templates.render, f"{{{{ {text} }}}}"),
    ):
        try:
            check(source)
        except ValueError:
            continue
        with suppress(CaseError):
            json.dumps(use(source, CASE))


CALL = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]}


@given(spoiled([CALL, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "r"}]}]))
def test_any_messages_are_read_or_refused(messages):
    with suppress(UnknownForm):
        read = read_messages(messages)
        assert bool(as_transcript(read)) == bool(read)
        json.dumps(as_chat(read))


@given(span=spoiled(SPAN))
def test_a_span_is_read_or_refused(file, span):
    with suppress(InvalidInput):
        traces_in(file(span, "t.jsonl"))


@given(spec=spoiled(SPEC | {"composite": {"all": {"exact_match": 1}}, "gates": [{"metric": "all", "min": 1}]}))
def test_a_spec_is_loaded_or_refused(file, spec):
    with suppress(InvalidInput):
        load(file(spec))


def test_a_cell_that_is_nested_too_deeply_is_refused(ws):
    ws.write("deep.csv", f"output,messages\na,{'[' * 400}{']' * 400}\n")
    assert "deep.csv:2" in ws.refusal("deep.csv", objective=[{"length": {"min": 1}}])
