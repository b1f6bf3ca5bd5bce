import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.scoring import metric, score, value

from evalstack.core import limits
from evalstack.tasks.text.extraction import extracted


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"value": "KÖLN"}, 1),
        ({"value": "KÖLN", "case_sensitive": True}, 0),
        ({"value": ["Köln", "Bonn"]}, 0),
        ({"value": ["Köln", "Bonn"], "match": "any"}, 1),
        ({"value": ["Köln", "Bonn"], "negate": True}, 0),
        ({"value": ["Köln", "Bonn"], "negate": True, "match": "all"}, 1),
        ({"value": 12}, 1),
        ({}, 1),
    ],
)
def test_contains(options, expected):
    assert value("contains", "Gate 12 in Ko\u0308ln", ["Paris", "köln"], **options) == expected


def test_a_number_in_a_spec_is_looked_for_as_typed(ws):
    ws.write(
        "spec.yaml", "name: a\ndataset: [{id: 007, output: v1.1}, {id: b, output: v1.10}]\nobjective: [contains: 1.10]"
    )
    ws.run()
    assert ws.scores("contains") == {"007": 0, "b": 1}


def test_regex():
    assert value("regex", "Order AB-12", pattern=r"[A-Z]{2}-\d+") == 1
    assert score("regex", "Order AB-12", pattern=r"\d+", negate=True).reason == 'Found "12".'
    assert value("regex", "Привет", pattern=r"^\p{Cyrillic}+$") == 1


@pytest.mark.parametrize("pattern", ["(a", "((a{999}){999}){999}"])
def test_a_pattern_that_cannot_run_is_refused(pattern):
    with pytest.raises(ValidationError):
        metric("regex", pattern=pattern)


def test_a_slow_pattern_is_an_error_and_then_stops_the_run(ws, monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.02)
    assert "took over" in score("regex", "a" * 60 + "!", pattern="^(a|aa)+$").reason
    run = ws.run([{"output": "a" * 60 + f"!{i}"} for i in range(2000)], objective=[{"regex": "^(a|aa)+$"}])
    assert run.status == "incomplete"
    assert "repeat within a repeat" in run.stopped


@pytest.mark.parametrize(
    ("output", "reference", "expected"),
    [
        ("It is 38", "8", 0),
        ("-8", "8", 0),
        ("−8", -8, 1),
        ("-$8.00", "-8", 1),
        ("from 5-8", "8", 1),
        ("First 3, so the total is 8.", "8", 1),
        ("1,200.50", "1200.5", 1),
        ("1.200,50 €", "1200.5", 1),
        ("1 200 300", 1200300, 1),
        ("1'200", 1200, 1),
        ("12,34,567", 1234567, 1),
        ("1,200", "1.2", 0),
        ("3,5", "3.5", 1),
        ("0,125", "0.125", 1),
        ("1,2,3", "3", 1),
        (".5", "1/2", 1),
        ("50%", "0.5", 1),
        ("50", "50 %", 1),
        ("50%", "0.5%", 0),
        ("1e-5", 0.00001, 1),
        ("2 million", "2", 0),
        ("1.2 million", "1,200,000", 1),
        ("答案是８个", "8", 1),
        ("٤٢", "42", 1),
        ("H2O", "2", 0),
        ("12345678901234567891", "12345678901234567890", 0),
        ("no idea", "8", 0),
    ],
)
def test_numeric(output, reference, expected):
    assert value("numeric", output, reference) == expected


def test_numeric_options():
    assert value("numeric", "0.4", "0.3", tolerance=0.1) == 1
    assert value("numeric", "106", "100", relative_tolerance=0.05) == 0
    assert value("numeric", "1.200", 1200, decimal="comma") == 1
    assert value("numeric", "8, as of 2020", "8", pick="first") == 1
    assert score("numeric", "8", "eight").status == "skipped"


@given(st.decimals(-(10**12), 10**12, places=2))
def test_a_number_equals_itself_however_it_is_grouped(number):
    german = f"{number:,}".translate(str.maketrans(",.", ".,"))
    assert value("numeric", f"About {number:,}.", str(number)) == value("numeric", german, str(number)) == 1


def test_limits():
    assert score("length", "Don't use x-rays - ever", max=4).counts == {"mean_words": 4}
    assert value("length", "今天下雨", min=4, max=4) == 1
    assert value("length", "abc", max=2, unit="characters") == 0
    assert value("latency", "", case={"latency_ms": "250"}, max_ms=200) == 0
    assert value("cost", "", case={"cost_usd": 0.01}, max_usd=0.01) == 1


def test_edit_similarity():
    assert value("edit_similarity", "Kitten", "sitting") == pytest.approx(1 - 3 / 7)
    assert [value("edit_similarity", "kitten", "sitting", max_edits=n) for n in (2, 3)] == [0, 1]


@pytest.mark.parametrize(
    ("rule", "output", "expected"),
    [
        (r"Answer: (\w+)", "Hm. Answer: Paris.", "Paris"),
        (r"\d+", "no digits", ""),
        ("$.a[1].b", 'Sure:\n```json\n{"a": [0, {"b": 7}]}\n```', 7),
        ("$.items[*].name", {"items": [{"name": "x"}, {}, {"name": "y"}]}, ["x", "y"]),
        ("$['odd key']", '{"odd key": true}', True),
        ("$.a", '{"b": {"a": 1}, "c": ', ""),
        ("json", 'See [1]: {"a": [1, 2]}.', '{"a":[1,2]}'),
    ],
)
def test_extract(rule, output, expected):
    assert extracted(rule, output) == expected


def test_extract_in_a_run(ws):
    data = [{"id": "a", "output": "2 + 2, so #### 4", "reference": "4"}, {"id": "b", "output": "4", "reference": "4"}]
    ws.run(data, objective=[{"exact_match": {"extract": "#### (.+)"}}])
    assert ws.scores("exact_match") == {"a": 1, "b": 0}


@pytest.mark.parametrize(
    ("output", "number"),
    [
        (r"\boxed{\frac{1}{2}}", "0.5"),
        (r"-\dfrac34", "-0.75"),
        (r"2\frac{1}{4}", "2.25"),
        ("1 1/2 cups", "1.5"),
        ("1½", "1.5"),
        ("In 2020 1/2", "0.5"),
        ("10^3", "1000"),
        ("2^{-2}", "0.25"),
        ("1.5 x 10^3", "1500"),
        (r"1.5 \times 10^{-3}", "0.0015"),
        ("2×10³", "2000"),
        ("1{,}000", "1000"),
        (r"50\%", "0.5"),
        ("5 m²", "5"),
    ],
)
def test_a_number_is_read_whole(output, number):
    assert value("numeric", output, number) == 1


def test_options_and_conditions_from_a_sheets_cells(ws):
    ws.write("cases.csv", 'id,output,want,pattern,rating\nlist,a b 1,"[""a"", ""b""]",a,4\ncited,a b 1,[1],,\n')
    checks = [{"contains": "{{ want }}"}, {"regex": "{{ pattern }}"}, {"length": {"min": 1, "when": "rating > 3"}}]
    ws.run("cases.csv", objective=checks)
    assert ws.scores("contains") == {"list": 1, "cited": 0}
    assert ws.scores("regex", "status") == ws.scores("length", "status") == {"list": "scored", "cited": "skipped"}


def test_limits_that_nothing_could_meet_are_refused():
    with pytest.raises(ValidationError, match="`min` is above `max`"):
        metric("length", min=5, max=2)


def test_a_whole_number_that_was_saved_as_a_float():
    assert [value("exact_match", output, 7.0) for output in ("7", "7.0", "70")] == [1, 1, 0]
