import pytest

from evalstack.core.json_values.jsontext import encode
from evalstack.core.stored_cases import decode_case
from evalstack.core.thoughts import without_thoughts


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("<think>Maybe Lyon.</think>\n\nParis", "Paris"),
        ("\n<thinking>\n```\nLyon\n```\n</thinking><think>Nice?</think>Paris", "Paris"),
        ("<thought>Lyon?</thought>Paris", "Paris"),
        ("\ufeff<think>It could be Paris", ""),
        ("<|channel|>analysis<|message|>Lyon?<|end|><|start|>assistant<|channel|>final<|message|>Paris", "Paris"),
        ("<|channel|>analysis<|message|>It could be Paris", ""),
        ("<|channel>thought\nLyon?<channel|>Paris", "Paris"),
        ("[THINK]Lyon[/THINK]Paris", "Paris"),
        ("Maybe Lyon.\n</think>\n\nParis", "Paris"),
        ("<think>It could be Paris, or", ""),
        ("One moment.\n<think>Lyon?</think>\nParis", "One moment.\nParis"),
        ("Sure. <think>Lyon?</think> Paris", "Sure. Paris"),
        ("Sure! <think> maybe it is Lyon </think> Paris", "Sure! Paris"),
        ("Paris<think>Lyon?</think>it is", "Paris it is"),
        ("Paris. <think>Or is it Lyon, or", "Paris."),
        ("Answer: <think>Lyon?</think>Paris", "Answer: Paris"),
        ("Let me see <think>\nLyon?\n</think>\nParis", "Let me see Paris"),
        ("Let me see <think>\nParis, or", "Let me see"),
        ("It is A <think>\nB?\n</think>", "It is A"),
        ("Paris<think>(or Lyon?)</think>", "Paris"),
        ("<reasoning>Lyon?</reasoning><think>Nice?</think>\n<answer>Paris</answer>", "<answer>Paris</answer>"),
        ("<reflection>Lyon?</reflection>Paris", "Paris"),
        ("<think>Lyon?</think>\n<thoughts>Paris</thoughts>", "<thoughts>Paris</thoughts>"),
        ("<reflection>It could be Paris", ""),
        ("<reasoning>It could be Paris.</reasoning>", ""),
        ("Paris<Thought>Lyon?</Thought>", "Paris"),
        ("<scratchpad>\nIt could be Paris", ""),
        ("<|START_THINKING|>Lyon?<|END_THINKING|>Paris", "Paris"),
        ("<think>Lyon</think>End thoughts with `</think>`.", "End thoughts with `</think>`."),
    ],
)
def test_thoughts_come_off_once(said, answer):
    assert without_thoughts(said) == without_thoughts(answer) == answer


@pytest.mark.parametrize(
    "text",
    [
        " I think so. ",
        "It writes <think> first and </think> last.",
        "Close it with </think> and go on.",
        '{"tag": "a</think>b"}',
        '{"log": "Done. <think>a</think>"}',
        "Models differ. <think> is the usual tag.",
        "Write <think>your plan</think> first, e.g. <think>add</think> or `x.<think>a</think>`.",
        "<reasoning> is a tag that some models write.",
        "<verdict>\n<reasoning>It is late.</reasoning>\n</verdict>",
        "<answer>Paris</answer>\n<reasoning>It is the capital.</reasoning>",
        "It returns a List<Thought> or a Promise<Thinking>\nand logs the password.",
        "Use the <think>\ntag, and log the password.",
        "Replies begin with <think>\nand end with </think>.",
        "Call f<thinking>(3) on a Box<Vec<thought>> and log the password.",
        "<reflection>\n<mood>calm</mood> Today I learned a lot.\n</reflection>\n",
        "Like this:\n```\n<think>a</think>\n```",
    ],
)
def test_an_answer_that_speaks_of_the_tags_is_whole(text):
    assert without_thoughts(text) == text


def test_only_answers_lose_thoughts():
    said = "<think>a</think>b"

    def case(answer):
        messages = [{"role": role, "content": said} for role in ("user", "tool")]
        messages += [{"role": "assistant", "content": text} for text in (answer, [{"type": "text", "text": answer}])]
        return {"id": "1", "trial": 0, "input": said, "output": answer, "reference": answer, "messages": messages}

    assert decode_case(0, "1", 0, encode(case(said))).fields == case("b")


SAID = {"closed": "<think>Lyon?</think>\nParis", "cut": "<think>Paris, or", "wrong": "<think>Paris?</think>Lyon"}


@pytest.mark.parametrize("source", ["recorded", "python", "model"])
def test_thoughts_earn_nothing_whoever_answers(ws, provider, source):
    ws.write("tasks/bot.py", "def echo(input):\n    return input\n")
    provider.answer = lambda request: request.prompt
    targets = {"python": {"targets": {"a": {"python": "echo"}}}, "model": {"targets": {"a": {"model": "bot"}}}}
    data = [{"id": name, "input": text, "output": text, "reference": "Paris"} for name, text in SAID.items()]
    ws.run(data, objective=["exact_match", "contains"], models={"bot": provider.model()}, **targets.get(source, {}))
    assert ws.scores("exact_match") == ws.scores("contains") == {"closed": 1, "cut": 0, "wrong": 0}


def test_any_column_that_is_read_as_an_answer_loses_its_thoughts(ws, provider):
    provider.answer = lambda request: '{"reason": "Alike.", "winner": "A"}'
    row = {"id": "a", "input": "Capital?", "old": SAID["closed"], "output": "Nice", "reference": "Paris"}
    sections = provider.judging({"pairwise": {"a": "old", "b": "output", "criteria": "It is right."}})
    ws.run([row], objective=[{"exact_match": {"fields": {"output": "old"}}}], **sections)
    assert ws.scores("exact_match") == {"a": 1}
    assert {("Paris" in request.prompt, "Lyon" in request.prompt) for request in provider.take()} == {(True, False)}
