import pytest
from support.scoring import corpus, score, value

from evalstack.tasks.metrics import exams
from evalstack.tasks.text import math_process
from evalstack.tasks.text.choices import chosen_letter


@pytest.mark.parametrize(
    "output",
    [
        *("B", "b", "(B)", "**B.**", "B) Mars", "B. Mars, the red one", "Option B", "[B]", "Ｂ", "B\n\nA is too hot."),
        *("The answer is B.", r"$\boxed{\text{B}}$", "答案：B", "答案是B。", "正解はBです", "Die Antwort ist B."),
        *(
            "**Answer: B**",
            "**Answer:**\n\nB) Mars",
            "the correct answer is (b)",
            "Answer: B, I think",
            '{"answer": "B"}',
        ),
        *("A) Venus is hot.\nB) Mars is red.\nSo the answer is B because of that.", "I would choose option B."),
        *("The answer is A. No, wait: the answer is B. The answer is a planet.", "A is wrong, and B is correct."),
        *("I think it's B.", "Mars (B)", "选B", "B because it is red", "Answer: A\nWait, actually it's B."),
        *("B. photosynthesis", "B) C. elegans", "B. E. coli", "C. elegans is a worm, so the answer is B."),
        *("Some think the answer is A, but it is B.", "The answer is A. Actually no, B."),
        *("Let me see.\n\nB", "It must be red, so:\n**B) Mars**", "Answer: B. A common wrong answer is C."),
    ],
)
def test_a_choice_is_read(output):
    assert (value("choice", output, "B"), value("choice", output, ["A", "C"])) == (1, 0)


@pytest.mark.parametrize(
    "output",
    [
        *("", "A planet, I guess.", "Answer: I do not know", "The answer is A or B.", "Answer: A, B", "Answer: Berlin"),
        *("C. elegans is a worm.", "The answer is B. subtilis.", "The answer is B cells.", "Answer: A minor"),
        *("I don't think the answer is B.", "I cannot say whether the answer is A.", "The answer is B? No."),
        *("Answer: B; C", "It is B, but could be C.", r"\boxed{A} or \boxed{B}", "I (a model) cannot say."),
        "Answer: B\nFinal answer: none of them",
        *("If the answer is A, it is hot.", "Answer: A B", "It is not Mars (B)."),
        *("A) Venus\nB) Mars", "A) Venus B) Mars", "The answer is not B.", r"\boxed{A, B}", "A\nB", "Answer: B12"),
        *(
            "Either A or B is correct.",
            "B) is wrong",
            "答案：A或B",
            "Answer: A) Venus or B) Mars",
            "The answer is a star",
        ),
    ],
)
def test_an_unreadable_choice_scores_0_and_is_counted(output):
    assert value("choice", output, ["A", "B", "I"]) == 0
    assert corpus("choice", [(output, "B"), ("A", "B"), ("B", "B")])["unreadable"] == 1


def test_the_initial_of_a_choice_is_no_letter():
    case = {"choices": ["B. F. Skinner", "A. Freud", "E. coli"]}
    outputs = ("B. F. Skinner", "A. B. F. Skinner", "The answer is A. Freud.", "B. F. Skinner did.", "E. coli")
    assert [chosen_letter(output, **case) for output in outputs] == ["A", "A", "B", None, "C"]
    assert chosen_letter("B. Mars, I think", ["A. Venus", "B. Mars"]) == "B"


@pytest.mark.parametrize(
    "question",
    [
        "Who freed the slaves?\nA. George Washington\nB. Abraham Lincoln",
        "Who freed the slaves? (A) G. Washington (B) A. Lincoln",
        "Which is red?\na) Mars\nb) Venus\nc) Earth\nAnswer: a\n\nWho freed the slaves?\na) Washington\nb) Lincoln",
    ],
)
def test_the_question_tells_an_initial_from_a_letter(question):
    outputs = ("A. Lincoln", "The answer is A. Lincoln.", "A. Washington", "A. He was the first.", "A")
    assert [value("choice", output, "A", case={"input": question}) for output in outputs] == [0, 0, 1, 1, 1]


def test_the_speakers_of_a_dialogue_are_not_its_choices():
    dialogue = "A: Did you go?\nB: No.\nWhere was B?"
    case = {"input": f"{dialogue} (A) at school (B) at work (C) at home"}
    assert [value("choice", "No.", "B", case=case), value("choice", "at home", "C", case=case)] == [0, 1]
    assert value("choice", "C", 2, case={"input": dialogue}, first_index=0) == 1


def test_a_reference_as_a_text_or_a_number():
    case = {"choices": ["Venus", "Mars"]}
    assert value("choice", "The answer is Mars.", "B) Mars", case=case) == value("choice", "B", "mars", case=case) == 1
    assert [value("choice", "B", 1, first_index=first) for first in (0, 1)] == [1, 0]
    assert "`first_index`" in score("choice", "B", 1).reason
    assert score("choice", "B", "Mars").status == score("choice", "B", 2, case=case, first_index=0).status == "error"


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        (r"\boxed{5\sqrt{2}}, after 3 tries", r"\sqrt{50}", r"3\sqrt{2}"),
        (r"So we get 5\sqrt{2}.", r"$\sqrt{50}$", "5"),
        ("1/sqrt(2)", r"\frac{\sqrt{2}}{2}", "1"),
        ("2√3 π", r"2\pi\sqrt{3}", "2"),
        ("The answer is $(x+1)^2$, as step 2 shows.", "x^2 + 2x + 1", "2"),
        ("It is **x**2 - 1**", "(x-1)(x+1)", "1"),
        ("The point is (1, 6).", r"\left(1, \frac{12}{2}\right)", "(9, 6)"),
        ("So x = 1 or x = 2.", r"\{2, 1\}", "2"),
        ("Thus\n\\[\nx = \\frac{1}{2}\n\\]", 0.5, "2"),
        ("She pays $5 and then $1,200 in all!", "5 + 1195\n#### 1200", "5"),
        (r"\boxed{0.333333}", "1/3", "0.33"),
        ("0.0000001", 1e-7, "0.0000002"),
        (r"\boxed{2^{-100}}", "4^{-50}", "2^{-101}"),
        ("The answer is 2xy.", "2yx", "2"),
        (r"\boxed{2m}", "m + m", "2"),
        (r"\boxed{48\,\text{cm}^2}", "48", "2"),
        (r"\boxed{52_8}", "52_{8}", "52_7"),
        (r"\boxed{\text{Listen}}", "listen", "silent"),
        (r"\boxed{x = 2 + 3 = 5}", "5", "2"),
        (r"\boxed{\frac{2}{3} = 0.67}", "0.67", "3"),
        (r"$\boxed{3}$ or $\boxed{5}$", "3, 5", "5"),
        ("We get 7, not 5.", "7", "5"),
        ("It is 50%", "1/2", "5"),
        (r"\boxed{[0, \infty)}", r"x \ge 0", r"(0, \infty)"),
        (r"\boxed{\begin{pmatrix}1\\2/4\end{pmatrix}}", r"\begin{pmatrix} 1 \\ 0.5 \end{pmatrix}", "1"),
    ],
)
def test_math_compares_whole_expressions(output, right, wrong):
    assert (value("math", output, right), value("math", output, wrong)) == (1, 0)


@pytest.mark.parametrize("answer", ["3=5", "2 + 2 = 5", "x = 3 = 5", r"\sqrt{24} = 5", r"5 \text{ or more}"])
def test_a_false_equation_or_a_bound_is_not_its_last_number(answer):
    assert value("math", rf"\boxed{{{answer}}}", "5") == 0


def test_an_unsolved_equation_is_not_its_right_side():
    unsolved = ("2x=5", "x + 1 = 5", "So x^2 = 5.", r"\frac{x}{2} = 5", "-x = 5", r"\sqrt{x} = 5", "2^n = 5")
    stated = ("x = 5", "x_1 = 5", "x + y = 5", "f(2) = 5", "f(x) = 5", "|z| = 5", "AB = 5", "If 2x = 10, then x = 5")
    scores = {answer: value("math", answer, "5") for answer in (*unsolved, *stated)}
    assert scores == dict.fromkeys(unsolved, 0) | dict.fromkeys(stated, 1)
    assert value("math", "2x = 5", "2x = 5") == value("math", "(x+1)^2 = x^2+2x+1", "x^2 + 2x + 1") == 1


def test_math_counts_unreadable_answers_and_refuses_an_unreadable_reference():
    pairs = [("I give up.", "2"), ("", "2"), (r"\boxed{2 + \frac}", "2"), ("3", "2")]
    assert [value("math", *pair) for pair in pairs] == [0, 0, 0, 0]
    assert corpus("math", pairs)["unreadable"] == 3
    assert score("math", "2", r"2 + \frac").status == "error"


def test_a_comparison_without_end_is_an_error_and_the_next_case_is_scored(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(math_process, "SECONDS", 0.3)
        assert "did not finish" in score("math", "9^{9^{9^9}}", "2").reason
    assert value("math", "1 + 1", "2") == 1


def test_math_names_its_extra(ws, monkeypatch):
    monkeypatch.setattr(exams, "find_spec", lambda name: None)
    assert "evalstack[math]" in ws.refusal([{"output": "1", "reference": "1"}], objective=["math"])


def test_both_in_a_run(ws):
    data = [
        {"id": "a", "output": "1/2", "reference": "B", "choices": ["1", "1/2"], "value": "0.5"},
        {"id": "b", "output": "No idea.", "reference": "A", "choices": ["1", "1/2"], "value": "1"},
    ]
    run = ws.run(data, objective=["choice", {"math": {"fields": {"reference": "value"}}}])
    assert ws.scores("choice") == ws.scores("math") == {"a": 1, "b": 0}
    assert [result.details["unreadable"] for result in run.results] == [1, 1]
    assert "unreadable" in ws.cli("show").out
