import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.preprocessing import MultiLabelBinarizer
from support.scoring import corpus, score, value
from support.workspace import rows

PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ('{"age": 3}', 1),
        ({"age": 3}, 1),
        ('{"age": "3"}', 0),
        ('{"age": 3', 0),
        ('{"age": 3, "x": NaN}', 0),
        ("", 0),
        ("[" * 5000, 0),
    ],
    ids=range(7),
)
def test_json_schema(output, expected):
    assert value("json_schema", output, schema=PERSON) == expected


def test_the_draft_is_the_one_that_the_schema_names():
    old = {"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 3, "exclusiveMaximum": True}
    assert [value("json_schema", text, schema=old) for text in ("2", "3")] == [1, 0]


def test_a_remote_ref_is_refused_unfetched(ws, provider):
    assert "No `$ref` is fetched" in ws.refusal(
        rows(1), objective=[{"json_schema": {"schema": {"$ref": provider.url}}}]
    )
    run = ws.run([{"output": "1", "schema": {"$ref": provider.url}}], objective=[{"json_schema": "{{ schema }}"}])
    assert run.results[0].errors == 1
    assert provider.received == []


def test_a_schema_from_a_file_but_never_from_a_file_that_data_names(ws):
    ws.write("person.json", json.dumps(PERSON))
    data = [{"id": "a", "output": "{}", "schema": "person.json"}]
    ws.run(data, objective=[{"json_schema": "person.json"}, {"json_schema": {"id": "b", "schema": "{{ schema }}"}}])
    assert (ws.scores("json_schema"), ws.scores("b", "status")) == ({"a": 0}, {"a": "error"})


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ('{"b": {"c": [1.0, 2]}, "a": true, "more": 1}', 1),
        ('Here:\n```json\n{"a": true, "b": {"c": [1, 2]}}\n```', 1),
        ('{"a": 1, "b": {"c": [1, 2]}}', 2 / 3),
        ('{"a": true, "b": {"c": [1, 2, 3]}}', 3 / 4),
        ('{"a": true, "b": null}', 1 / 3),
        ('{"a": true, "b": {"c": [1, 2]}', 0),
    ],
)
def test_json_fields(output, expected):
    assert value("json_fields", output, {"a": True, "b": {"c": [1, 2]}}) == pytest.approx(expected)


def test_null_is_not_absent_and_the_worst_field_comes_first():
    figures = corpus(
        "json_fields",
        [('{"age": 1}', '{"age": 1, "pet": null}'), ('{"age": "2"}', '{"age": 2, "pet": null}')],
        schema=PERSON,
    )
    assert list(figures["fields"].items()) == [("pet", 0), ("age", 0.5)]
    assert (figures["valid"], figures["all_right"]) == (0.5, 0)


@given(st.lists(st.tuples(st.sampled_from("abcz"), st.sampled_from("abc")), min_size=1, max_size=30))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_classification_equals_scikit_learn(pairs):
    known = sorted({true for _, true in pairs})
    given_, true = [g if g in known else "?" for g, _ in pairs], [t for _, t in pairs]
    ours = corpus("classification", pairs)
    for average in ("macro", "weighted"):
        assert ours[f"{average}_f1"] == pytest.approx(
            sk.f1_score(true, given_, labels=known, average=average, zero_division=0)
        )
    assert ours["micro_f1"] == pytest.approx(sk.f1_score(true, given_, average="micro"))
    assert ours["mcc"] == pytest.approx(sk.matthews_corrcoef(true, given_), abs=1e-9)
    assert ours["unknown"] == given_.count("?")
    assert [row["recall"] for row in ours["classes"].values()] == pytest.approx(
        sk.recall_score(true, given_, labels=known, average=None)
    )
    assert [[ours["confusion"][t].get(g, 0) for g in known] for t in known] == sk.confusion_matrix(
        true, given_, labels=known
    ).tolist()


@given(st.lists(st.tuples(*[st.lists(st.sampled_from("abc"), unique=True)] * 2), max_size=20))
def test_multi_label_equals_scikit_learn(pairs):
    pairs = [*pairs, (["a"], ["a", "b", "c"])]
    given_, true = (MultiLabelBinarizer(classes=list("abc")).fit_transform(side) for side in zip(*pairs, strict=True))
    ours = corpus("classification", [(", ".join(labels), reference) for labels, reference in pairs])
    for average in ("micro", "macro", "weighted"):
        assert ours[f"{average}_f1"] == pytest.approx(sk.f1_score(true, given_, average=average, zero_division=0))


@pytest.mark.parametrize(
    "output", ['"Refund"', "**refund**", "[refund]", "`REFUND`.", "Label: **Refund**", '["refund"]', "refund\n"]
)
def test_a_dressed_label_is_read(output):
    assert value("classification", output, "refund") == 1


@pytest.mark.parametrize(
    ("output", "reference"), [("not refund", "refund"), ("C", "C++"), ("A", "A*"), ("1", "-1"), ("", "a")]
)
def test_a_label_is_never_guessed(output, reference):
    assert value("classification", output, reference) == 0


def test_a_declared_label_is_known_without_examples():
    figures = corpus("classification", [("b", "a"), ("a", "a"), ("dunno", "a")], labels=["a", "b"])
    assert (figures["unknown"], figures["confusion"], figures["macro_f1"]) == (
        1,
        {"a": {"a": 1, "b": 1, "(unknown)": 1}},
        0.25,
    )


TRUE = [{"text": "Lima", "type": "LOC"}, {"text": "Lima", "type": "LOC"}, {"text": "Acme", "type": "ORG"}]


@pytest.mark.parametrize(
    "output",
    [
        '[{"text": "lima", "label": "loc"}, {"entity": "Acme", "type": "PER"}]',
        '{"LOC": ["Lima"], "PER": "Acme"}',
        "[('Lima', 'LOC'), ('Acme', 'PER')]",
        'Found: {"entities": [["Lima", "LOC"], ["Acme", "PER"]]}',
    ],
)
def test_entities_in_any_form(output):
    figures = corpus("entities", [(output, TRUE)])
    assert (figures["precision"], figures["recall"], figures["value"]) == pytest.approx((1 / 2, 1 / 3, 0.4))
    assert {kind: row["recall"] for kind, row in figures["types"].items()} == {"LOC": 0.5, "ORG": 0, "PER": 0}


def test_no_entities_is_right_only_when_said_properly():
    assert [score("entities", output, []).value for output in ("[]", "[oops")] == [1, 0]


def test_the_report_shows_what_lies_behind_a_headline(ws):
    data = [{"output": "ab"[i % 3 == 0], "reference": "ab"[i % 2], "team": "xy"[i < 10]} for i in range(30)]
    sections = {
        "objective": ["classification", {"contains": "a"}],
        "composite": {"overall": {"classification": 3, "contains": 1}},
    }
    run = ws.run({"rows": data, "slices": ["team"]}, **sections)
    assert run.result("overall").value == pytest.approx(0.75 * 0.5 + 0.25 * 2 / 3)
    assert run.result("classification").details_ci.keys() >= {"macro_f1", "mcc"}
    out = ws.cli("show").out
    for line in ("overall: 75% classification (0.500) + 25% contains (0.667)", "most confused: b as a (10)", "By team"):
        assert line in out


def test_a_composite_follows_the_versions_of_its_parts_not_their_names(ws):
    def version(name, **options):
        return (
            ws.run(rows(2), objective=[{"rouge": {"id": name, **options}}], composite={"all": {name: 1}})
            .result("all")
            .version
        )

    assert [version("a"), version("b"), version("b", variant="rouge1")] == ["all@1", "all@1", "all@2"]
    assert "Did you mean `rouge`?" in ws.refusal(rows(1), objective=["rouge"], composite={"all": {"rogue": 1}})


@pytest.mark.parametrize("form", [lambda text, kind: [text, kind, 0, 4], lambda text, kind: [text, 0, 4, kind]])
def test_offsets_beside_an_entity_are_no_entities(form):
    values = [score("entities", [form("Lima", kind)], [form("Lima", "LOC")]).value for kind in ("LOC", "PER")]
    assert values == [1, 0]


@pytest.mark.parametrize("entity", [[0, 4, "LOC"], {"start": 0, "end": 4, "label": "LOC"}])
def test_offsets_without_a_text_earn_nothing(entity):
    assert score("entities", [entity], [entity]).status == "error"
    assert score("entities", [entity], ["LOC"]).value == 0


def test_a_key_with_a_dot_is_a_field_of_its_own():
    assert score("json_fields", '{"a": {"b": 1}, "a.b": 2}', {"a": {"b": 5}, "a.b": 6}).value == 0
