import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalstack.core.cases import spelled_out
from evalstack.core.disk.yamltext import parse_yaml
from evalstack.core.errors import InvalidInput
from evalstack.core.json_values.jsontext import encode
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.redaction import masked
from evalstack.core.versions import in_sample

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**60), 2**60) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=20), inner, max_size=4),
    max_leaves=10,
)


@given(VALUES)
def test_json_is_yaml(value):
    assert parse_yaml(json.dumps({"v": value}, indent=1), "f").data == {"v": value}


def test_yaml_is_version_1_2():
    assert parse_yaml("a: [no, on, 12:30, 2026-01-02, 1e3]", "f").data == {
        "a": ["no", "on", "12:30", "2026-01-02", 1000]
    }


def test_a_number_remembers_how_it_was_typed():
    numbers = parse_yaml("[00420, 1.10, 7, 0x1F]", "f").data
    assert encode(numbers) == b"[420,1.1,7,31]"
    assert spelled_out(numbers) == ["00420", "1.10", 7, "0x1F"]


def test_merge_keys():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "f").data["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)), "Aliases expand"),
        ("a: &a [*a]", "nested"),
        ("[" * 10_000, "nested"),
        ("a: 1\nb: {{ input }}", "f:2: A key must be plain text. Put the template in quotes"),
        ("a: 1\n\tb: 2", "f:2"),
    ],
    ids=["aliases", "recursion", "depth", "template", "tab"],
)
def test_bad_yaml_is_refused(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_yaml(text, "f")


def test_any_value_encodes():
    assert json.loads(encode({"a": "x\ud800", "b": 10**30, "c": float("nan")})) == {
        "a": "x\ufffd",
        "b": str(10**30),
        "c": None,
    }


def test_a_smaller_sample_lies_within_a_larger():
    small, large = ({i for i in range(5000) if in_sample(f"c{i}", share)} for share in (0.02, 0.1))
    assert small < large
    assert 70 < len(small) < 130


def test_credentials_leave_an_address():
    assert secrets.without_credentials("https://me:pw@host/v1?api-version=2&key=abc") == "https://host/v1?api-version=2"


def test_a_placeholder_key_does_not_change_an_answer():
    secrets.remember("unneeded")
    secrets.remember("Bearer tok-1234567890abc")
    assert masked({"a": ["unneeded tok-1234567890abc"]})["a"][0].startswith("unneeded [secret:key:")
    assert secrets.scrub("bad key unneeded") == "bad key [secret]"
