"""A sign is a part of a grade, a blood group or a rating."""

import pytest
from support.scoring import value


@pytest.mark.parametrize("metric", ["token_f1", "contains"])
@pytest.mark.parametrize(("one", "other"), [("A+", "A-"), ("A-", "A"), ("AB+", "AB−"), ("BBB-", "BBB"), ("Na+", "Na")])
def test_another_sign_is_another_answer(metric, one, other):
    assert value(metric, one, other) == value(metric, other, one) == 0
    assert value(metric, f"({one.lower()}).", one) == 1


@pytest.mark.parametrize(("output", "reference"), [("X-ray", "x ray"), ("No— I— won't", "no i won't"), ("a+b", "a b")])
def test_a_dash_between_words_is_no_sign(output, reference):
    assert value("token_f1", output, reference) == 1
