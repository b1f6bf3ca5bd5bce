"""How an answer is typeset or wrapped neither hides it nor makes a wrong one right."""

import pytest
from support.scoring import value


@pytest.mark.parametrize(
    ("output", "reference", "expected"),
    [
        *[("3.5", "5.3", 0), ("-40", "40", 0), ("3/4", "4/3", 0), ("10:30", "30:10", 0), (".5", "5", 0)],
        *[("-$40", "$40", 0), ("2024-03-05", "2024-05-03", 0), ("C++", "C", 0), ("３．５", "5.3", 0)],
        *[("−40", "-40", 1), ("1,200", "1200", 1), ("3.5.", "3.5", 1), ("COVID-19", "covid 19", 1)],
        *[("1990–1995", "1990 1995", 1), ("It is 3.5", "3.5", 0.5), ("是-5", "是5", 0.5)],
    ],
)
def test_token_f1_keeps_a_number_whole(output, reference, expected):
    assert value("token_f1", output, reference) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("typeset", "typed"),
    [
        ("I can’t", "I can't"),
        ("“as is”", '"as is"'),
        ("e‑mail", "e-mail"),
        ("10\u00a0km", "10 km"),
        ("re\u00adfund", "refund"),
        ("ＡＢＣ", "abc"),
        ("as an\nAI", "as an AI"),
    ],
)
def test_typography_is_ignored(typeset, typed):
    assert value("contains", f"Well, {typeset}!", value=typed, negate=True) == 0
    for name in ("contains", "exact_match", "token_f1", "edit_similarity"):
        assert value(name, typeset, typed) == value(name, typed, typeset) == 1


def test_a_check_of_typography_itself_is_literal():
    assert [value("contains", text, value="—", negate=True) for text in ("a-b", "a—b")] == [1, 0]
    assert value("exact_match", "can’t", "can't", normalize="none") == 0
    assert value("regex", "can’t", pattern=r"^[ -~]+$") == 0


def test_an_apostrophe_in_a_pattern_matches_either_form():
    assert value("regex", "I can’t.", pattern=r"\bcan't\b", negate=True) == 0


@pytest.mark.parametrize(
    ("output", "reference"),
    [
        *[(text, "23") for text in ("1523", "235", "1.23", "23.5", "23,000", "1,23", "-23", "A23", "是123个")],
        *[("I know", "no"), ("I can’t", "can"), ("C++", "C"), ("нетто", "нет"), ("cafés", "café"), ("5-4", "-4")],
        ("about 23 000 people", "23"),
    ],
)
def test_a_reference_is_not_found_within_a_word_but_a_value_is(output, reference):
    assert (value("contains", output, reference), value("contains", output, value=reference)) == (0, 1)


@pytest.mark.parametrize(
    ("output", "reference"),
    [
        *[(text, "23") for text in ("It is 23.", "1523, or 23", "$23.00", "23kg", "20-23", "答案是23个", "**23**")],
        *[("Paris's", "paris"), ("首都是北京市", "北京"), ("서울입니다", "서울"), ("我用Python写", "python")],
        *[("in C++.", "C++"), ("ไปกรุงเทพแล้ว", "กรุงเทพ"), ("_no_", "no")],
    ],
)
def test_a_reference_is_found_between_word_edges(output, reference):
    assert value("contains", output, reference) == 1


@pytest.mark.parametrize(
    "output",
    [
        *("**Answer: D**", "**Answer:** D", "**Answer**: D", "**Answer: D.**", "Answer: **D**", "### Final answer: D"),
        *("The answer is D.", "答案：D", r"$\boxed{\text{D}}$", "```\nD\n```", "A is too small.\n\n**Answer: (D)**"),
    ],
)
def test_a_label_is_read_from_its_line(output):
    assert (value("classification", output, "D"), value("classification", output, "A")) == (1, 0)


@pytest.mark.parametrize("output", ["Answer: A\nAnswer: D", "Answer: A or D", "The answer is not D"])
def test_two_labels_are_none(output):
    assert value("classification", output, "D") == 0


RIGHT, DRAFT = '{"city": "Oslo"}', '{"city": "a longer draft"}'


@pytest.mark.parametrize(
    "layout",
    [
        "I ran\n```bash\nls\n```\nand found RIGHT",
        "```bash\ncurl -d 'DRAFT'\n```\nRIGHT",
        "```json\nRIGHT\n```\nSend it so:\n```bash\ncurl -d 'DRAFT'\n```",
        "```\nls\n```\n```\nRIGHT\n```\n```\n[done]\n```",
        "The form:\n```json\nDRAFT\n```\nMy answer:\n```json\nRIGHT\n```",
        "The form:\r\n```JSON\r\nDRAFT\r\n```\r\nMy answer: RIGHT",
        "First DRAFT, but then RIGHT, see [1].",
        "```json\nDRAFT\n```\n```json\nRIGHT",
        "Run ```ls```\nthen ```json RIGHT```",
        "```javascript\nRIGHT\n```",
    ],
)
def test_the_last_json_is_the_answer(layout):
    assert value("json_fields", layout.replace("RIGHT", RIGHT).replace("DRAFT", DRAFT), {"city": "Oslo"}) == 1


@pytest.mark.parametrize("last", [f"```json\n{DRAFT}\n```", '```json\n{"city": \n```', 'No: {"city": "Ber'])
def test_a_right_draft_earns_nothing(last):
    assert value("json_fields", f"```json\n{RIGHT}\n```\n{last}", {"city": "Oslo"}) == 0


@pytest.mark.parametrize("name", ["numeric", "token_f1", "contains", "classification", "json_fields", "choice", "math"])
def test_a_runaway_output_is_scored(name):
    """A pattern that backtracked on one of these would not end."""
    reference = {"json_fields": {"a": 1}, "choice": "Z"}.get(name, "7")
    for piece in (
        " ",
        "1",
        "1,",
        "`",
        "```\n",
        "\\boxed{",
        "<answer>",
        "#### ",
        "answer: ",
        "$",
        "\\(",
        "*",
        "１万",
        "\n",
    ):
        assert value(name, piece * 20_000 + " none", reference) == 0


def test_a_reference_given_as_the_value_is_found_anywhere(ws):
    checks = ["contains", {"contains": {"id": "anywhere", "value": "{{ reference }}"}}]
    run = ws.run([{"output": "Sedimentary rocks", "reference": "rock"}], objective=checks)
    assert [result.value for result in run.results] == [0, 1]


def test_emphasis_hides_no_phrase():
    assert value("contains", "I **can't** help", value="I can't help", negate=True) == 0
    assert value("contains", "2*3*4", value="234") == 0


def test_broken_json_hides_no_banned_phrase(ws):
    outputs = {"clean": '{"note": "sorry", "answer": "Yes"}', "cut": '{"answer": "I am sorry', "prose": "Sorry, no."}
    ban = {"contains": {"value": "sorry", "negate": True, "extract": "$.answer"}}
    ws.run([{"id": name, "output": output} for name, output in outputs.items()], objective=[ban])
    assert ws.scores("contains") == {"clean": 1, "cut": 0, "prose": 0}
