"""The local judge's weights and rules, above all where a wrong answer shares most words with a right one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalstack.tasks.judging.local.correctness import Answered, Signals
from evalstack.tasks.judging.local.general_rules import generalisations
from evalstack.tasks.judging.local.sentences import statements

RULE = "Unused items can be returned within 30 days."
CLAIM = "You can return an unused helmet within 30 days."
QUESTION = "How long do I have to return a helmet?"
SHARES = st.floats(0, 1)


def test_shared_words_pass_no_wrong_answer(ws):
    answers = {"Thirty days.": 1, "Sorry for the wait! You have 30 days.": 1, "30 weeks": 0, "300 days": 0}
    answers |= {"You do not have 30 days.": 0, "I don't know.": 0, "To return a helmet": 0, " ": 0}
    data = [{"id": f"<{text}>", "input": QUESTION, "output": text, "reference": "30 days"} for text in answers]
    ws.run(data, judge_model="local", judge=[{"use": "correctness"}])
    assert ws.scores("correctness") == {f"<{text}>": value for text, value in answers.items()}
    audit = ws.audit("correctness", "<You do not have 30 days.>")
    assert audit["details"]["signals"]["coverage"] == 1
    assert audit["reason"].endswith("The answer contradicts the reference.")
    assert [call["reply"]["content"] for call in audit["calls"]] == ["no", "contradiction"]


def test_a_rule_for_a_kind_supports_only_what_it_says(ws):
    claims = {CLAIM: 1, CLAIM.replace("an un", "a "): 0, CLAIM.replace("30", "60"): 0}
    claims |= {CLAIM.replace("can", "cannot"): 0, CLAIM.replace("within", "for free within"): 0}
    data = [{"id": text, "input": QUESTION, "output": text, "contexts": [RULE]} for text in claims]
    other_kind = {"id": "locks", "input": QUESTION, "output": CLAIM, "contexts": [RULE.replace("items", "locks")]}
    ws.run([*data, other_kind], judge_model="local", rag=["faithfulness"])
    assert ws.scores("faithfulness") == claims | {"locks": 0}
    assert ws.audit("faithfulness", CLAIM)["details"]["claims"][0]["evidence"] == RULE


def test_a_prompt_of_ones_own_is_put_to_flan(ws):
    prompt = "{{ judge.passage }}\nDoes it follow that {{ judge.claim }} Answer yes or no."
    data = [{"id": "a", "output": RULE, "contexts": [RULE]}]
    ws.run(data, judge_model="local", rag=[{"faithfulness": {"local_prompt": prompt}}])
    assert ws.scores("faithfulness") == {"a": 1}
    assert ws.audit("faithfulness", "a")["model_served"].startswith("google/flan-t5-base@")


@pytest.mark.parametrize(
    "source",
    [
        "Some items can be returned within 30 days.",
        "Unused electrical items can be returned within 30 days.",
        "Unused items bought online can be returned within 30 days.",
        f"{RULE} Safety gear is excluded.",
        f"{RULE} Helmets are sold as seen.",
    ],
)
def test_a_rule_with_limits_is_not_generalised(source):
    assert not list(generalisations(CLAIM, QUESTION, [source]))


@pytest.mark.parametrize(
    ("answer", "reference", "coverage"),
    [("Charlotte Brontë", "Bronte", 1), ("196 degrees", "-196 degrees", 0.5), ("a helmet", "helmet straps", 0)],
)
def test_coverage_counts_what_the_question_does_not_give_away(answer, reference, coverage):
    assert Answered(QUESTION, answer, [reference]).coverage() == coverage


@pytest.mark.parametrize(("answer", "reference"), [("Sorry", "Sorry"), ("A", "A"), ("+", "+"), ("helmet", "a helmet")])
def test_a_short_answer_is_an_answer(answer, reference):
    assert not Answered(QUESTION, answer, [reference]).says_nothing()


@given(SHARES, st.floats(0.9, 1), SHARES)
def test_nothing_outweighs_a_sure_contradiction(yes, contradiction, coverage):
    assert 0 <= Signals(yes, contradiction, coverage).probability() <= 0.1


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("Thanks for asking, refunds take 90 days.", ["refunds take 90 days."]),
        ("I’m afraid the fee is $500.", ["the fee is $500."]),
        ("Hi, sorry but it ships from Mars.", ["it ships from Mars."]),
        ("I don't know the date, but it costs $9.", ["it costs $9."]),
        ("Thanks, John! I'm sorry, but I cannot answer that. I'm afraid I don't know. Can I help?", []),
        ("I'm sorry, but the provided context does not say. Sorry, there is no information on that.", []),
        ("Sorry, but that information is not in the documents. I'm afraid the sources given don't cover it.", []),
        ("Thanks, happy to help you today! Thank you for writing, and have a great day.", []),
        ("I'm sorry, but the context does not say when, though it costs $9.", ["it costs $9."]),
        ("I'm sorry, but the warranty does not cover it.", ["the warranty does not cover it."]),
        ("It costs $9, okay? Refunds take 90 days; anything else?", ["It costs $9", "Refunds take 90 days"]),
        ("For your security, can you confirm it? Is it the red one - or the blue? Sure, is that all?", []),
        ("I don't know its price, weight or colour. Let me know if you need more, or less, of it.", []),
        ("Sorry, it's $9. Hi, 90 days. Sorry, they're gone.", ["it's $9.", "90 days.", "they're gone."]),
        ("Sorry, sold out. Sorry, not refundable. Sorry, closed.", ["sold out.", "not refundable.", "closed."]),
        ("Sorry, not mentioned. Thanks, Alfred.", []),
        ("It's $9, okay? Sorry, no refunds.", ["It's $9", "no refunds."]),
        ("Hi, user123! Thanks, Mary Ann. Sorry, no idea. Sorry, my mistake. I'm afraid not.", []),
        ("I don't know the date and it costs $9.", ["it costs $9."]),
        ("I cannot help with that, and refunds take 90 days.", ["refunds take 90 days."]),
        ("Sorry, the context does not say and the shop is closed.", ["the shop is closed."]),
        ("I don't have the price and shipping costs for 2023. I don't know what the price and fee are now.", []),
        ("I cannot find the date, and it isn't mentioned anywhere. I don't know and the context is not clear.", []),
        ("I can't help with that and it would be best to call. I can't find the name and code that were sent.", []),
        ("I can't answer and I will not guess. I hope this helps and your day is great.", []),
    ],
)
def test_a_courtesy_hides_no_claim_behind_it(text, claims):
    assert statements(text) == claims
