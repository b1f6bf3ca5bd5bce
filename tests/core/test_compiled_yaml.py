import random
import warnings

import pytest

from evalstack.core.disk.compiled_yaml import composed
from evalstack.core.disk.yamltext import parse_yaml, parse_yaml_data
from evalstack.core.errors import InvalidInput
from evalstack.core.json_values.jsontext import encode

CASES = """\
# Norway
- &first {input: no, output: on, at: 12:30, day: 2026-01-02, n: [1e3, 0o17, 017, 0x1F, 1.10, ~, true]}
- <<: *first
  output: |
    R&D: 50% of #1!
    http://example.com/?a=1&b:2

- input: "caf\\u00e9"
  input: again
"""
PIECES = ["- ", "a: ", "\n", "\n  ", ":", " ", "x", "no", "1", "0o7", "~", "[", "]", "{", "}", ", ", "'", '"', "|", ">"]
PIECES += [" #", "#", "&a ", "*a", "&", "!", "!!int ", "? ", "---", "<<: ", "\r\n", "\x85", "\u2028", "\ufeff", "%"]


def outcome(parse, text):
    try:
        document = parse(text, "f")
    except InvalidInput as error:
        return error.problems
    return encode(document.data), document.problems, [document.line([index]) for index in range(3)]


def test_a_file_of_cases_is_read_by_libyaml_with_the_meanings_of_1_2():
    assert composed(CASES) is not None
    assert outcome(parse_yaml_data, CASES) == outcome(parse_yaml, CASES)
    document = parse_yaml_data(CASES, "f")
    assert encode(document.data[1]["n"]) == b"[1000.0,15,17,31,1.1,null,true]"
    assert (document.data[0]["input"], document.line([2]), document.problems[0].where) == ("no", 8, "f:9")


@pytest.mark.parametrize(
    "text",
    [
        "",
        '- "\\ud83d\\ude00"',
        "%YAML 1.1\n---\n- no",
        "- &a:b x",
        "- a: >#1",
        "- !",
        "- a\n- b: c: d",
        "- a\n---\n- b",
        "- &a [*a]",
        "[" * 100_000,
        *("[" * depth + "]" * depth for depth in (99, 100, 101)),
        "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(7)),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_odd_texts_and_limits_end_as_in_a_spec(text, monkeypatch):
    monkeypatch.setattr("evalstack.core.limits.YAML_ALIAS_VALUES", 1000)
    assert outcome(parse_yaml_data, text) == outcome(parse_yaml, text)


def test_both_parsers_agree_on_random_texts():
    draw = random.Random(0)
    texts = ["- " + "".join(draw.choices(PIECES, k=draw.randint(1, 5))) + "\n- y" for _ in range(1500)]
    compiled = [text for text in texts if composed(text) is not None]
    assert len(compiled) > 300
    with warnings.catch_warnings(action="ignore"):
        assert [text for text in compiled if outcome(parse_yaml_data, text) != outcome(parse_yaml, text)] == []
