"""`numeric` reads a number whole, and takes no part of an expression for one."""

import pytest
from support.scoring import score, value


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        ("The area is 48 cm^2.", "48", "2"),
        ("90 m^2", "90 m^2", "35 m^2"),
        (r"$90\,\text{m}^{2}$", "90 m²", "2"),
        ("9.8 m/s^2", "9.8", "2"),
        ("5 L/100 km", "5 L/100 km", "100"),
        ("5k", "5000", "5"),
        ("$5M", "5,000,000", "5"),
        ("€1.2bn", "1.2 billion", "1.2"),
        ("5 hundred thousand", "500000", "5"),
        ("3 lakhs", "300000", "3"),
        ("a 5M solution", "5", "5000000"),
        (r"\boxed{- 5}", "-5", "5"),
        ("It is -**5**", "-5", "5"),
        ("It is 7, not 5.", "7", "5"),
        ("Q1 - 500", "500", "-500"),
        ("So #### 72. Next come 5 more.", "72", "5"),
        ("#### 1. **Add**\n#### 2.1 Check\nThat makes 9.", "9", "2.1"),
        ("3 m s^-1", "3", "-1"),
        ("12 cm**3", "12", "3"),
        (r"90^\circ", "90 degrees", "9"),
        ("7 is the value of x_1", "7", "1"),
        ("温度是-5度", "-5", "5"),
        ("気温は−5度です", "-5", "5"),
        ("온도는-5도", "-5", "5"),
        ("零下5度", "-5", "5"),
        ("It is minus 5.", "-5", "5"),
        ("COVID-19", "19", "-19"),
        (r"\frac{1,200}{4}", "300", "4"),
        (r"\frac{ 3 }{ 1{,}000 }", "0.003", "1000"),
        (r"\frac{1.5}{0.5}", "3", "0.5"),
        (r"\frac{3}{-4}", "-0.75", "-4"),
        (r"-\frac{-3}{4}", "0.75", "-0.75"),
        (r"x = - \frac{3}{4}", "-0.75", "0.75"),
        ("x = - 5", "-5", "5"),
        ("3 / 4", "0.75", "4"),
        ("合計は３２，０００円です", "32000", "0"),
        ("３．５", "3.5", "5"),
        ("3万人", "30000", "3"),
        ("1億2000万円", "120,000,000", "2000"),
        ("5千克", "5", "5000"),
        ("5²", "25", "5"),
        (r"So \boxed{42}. I checked it 3 times.", "42", "3"),
        (r"\boxed{41}, no: \boxed{\text{42 apples}} in \boxed{}", "42", "41"),
        ("#### 72\nThat took 2 steps.", "72", "2"),
        ("<answer>42</answer> after 3 tries", "42", "3"),
        ("#### 1. Add\n#### Step 2\nThat makes 9.", "9", "1"),
        ("It is **72**.\n", "6 * 12 = 72", "x = 6"),
        ("It is 3x faster", "3", "1"),
        ("<b>42</b>", "42", "4"),
        ("9", "3 bags of 3.\n#### 9", "9 bags of 1.\n#### 1"),
        ("9", "3 bags of 3. The answer is 9.", r"\boxed{3}, not 9"),
    ],
)
def test_the_number_that_is_meant(output, right, wrong):
    assert (value("numeric", output, right), value("numeric", output, wrong)) == (1, 0)


EXPRESSIONS = [
    *(r"5\sqrt{2}", r"\boxed{5\sqrt{2}}", "5√2", "sqrt(2)", r"2\pi", r"\frac{\pi}{2}", "π/2", r"\frac{2}{x}", "x + 2"),
    *(
        "x-2",
        "5 + x",
        "2(x+y)",
        "2x",
        "5 + 2i",
        "(5, 2)",
        "5:2",
        "x > 2",
        r"x \le 2",
        r"\pm 2",
        r"\ln 2",
        "2^{n}",
        r"\boxed{5, 2}",
        r"\boxed{5} or \boxed{2}",
        r"\boxed{<2}",
    ),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_is_not_cut_down_to_a_number(expression):
    assert value("numeric", expression, ["2", "5", "-2"], pick="any") == value("numeric", expression, "2") == 0
    refused = score("numeric", "2", expression)
    assert refused.status == "error"
    assert "`math`" in refused.reason


@pytest.mark.parametrize("reference", ["March 4, 2024", "2024-03-04", "5-8", "3 or 4", "x = 1, y = 4"])
def test_a_reference_of_several_numbers_is_an_error(reference):
    assert score("numeric", reference, reference).status == "error"


def test_an_answer_that_offers_two_numbers_gives_neither():
    assert [value("numeric", "It is 3 or 5.", reference) for reference in ("3", "5")] == [0, 0]
    assert value("numeric", "It is 0.5, or 50%.", "0.5") == 1
