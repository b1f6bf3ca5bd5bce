"""The part of a longer text that its writer has marked as the answer."""

import re

# What introduces an answer in a sentence, such as `The answer is` or `**Final answer:**`.
STATEMENT = re.compile(
    r"""(?<!wrong\ )(?<!incorrect\ )(?<!falsche\ )
    (?:\b(?:answer|antwort|respuesta|resposta|risposta|réponse|ответ)(?:\ (?:correcta|correta|corretta|correcte))?
        [*_"]*\ ?(?::|(?:is|would\ be|must\ be|should\ be|ist|lautet|es|est|é|è)\b[*_]*:?)
    | (?:答案|正解|答え|回答|정답)[*_]*\ ?(?:[:：]|(?:应该|應該|应)?[是为為选選は은][:：、]?))""",
    re.VERBOSE | re.IGNORECASE,
)
_BOX_OR_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox) ?\{)|\\.|[{}]")
# GSM8K's mark. A Markdown heading, such as `#### 2. Check` or `#### Step 2`, is none.
_HASHES = re.compile(
    r"""(?!^\#{4}\ *\d[\d.]{0,9}(?:[.):]\ +\S|\ [A-Z*]))(?<!\#)\#{4}\ *
    (?P<answer>[-−+*$€£¥\\(.]{0,4}(?:\d|d?frac|sqrt)[^\s\#]*?(?:\ [^\s\#]+?){0,2}?)(?:[ \r]*$|\.\ |\ \([A-Za-z]{2})""",
    re.VERBOSE | re.MULTILINE,
)
_BETWEEN_ALTERNATIVES = re.compile(r"\}[ $,]*(?:\\\))? ?(?:\\text\{ ?or ?\}|or)[ $]*(?:\\\()? ?\\(?:boxed|fbox) ?\{")
_DENIED_NUMBER = re.compile(r"\b[Nn]ot [$*]{0,2}-?\d+(?:[.,/]\d+)*[$*]{0,2}")
_TAGGED = re.compile(r"<answer>(?P<answer>(?:(?!<answer>).)+?)</answer>", re.DOTALL)


def marked_answer(text: str) -> str | None:
    r"""What stands in the last `\boxed{}` or `<answer>`, or after the last `####`. Of nested marks, the inner.

    Boxes that `or` joins are one answer that names them all.
    """
    text = _BETWEEN_ALTERNATIVES.sub(" or ", text) if "box" in text else text
    marks = _boxes(text) if "box" in text else []
    for sign, pattern in (("####", _HASHES), ("</answer>", _TAGGED)):
        if sign in text:
            marks += [found.span("answer") for found in pattern.finditer(text)]
    answers = (text[start:end].strip() for start, end in sorted(marks, reverse=True))
    answer = next(filter(None, answers), None)  # an empty box repeats the instruction
    return answer and re.sub(r"\A- (?=\d[^\n]*\Z)", "-", answer)  # within a mark, it is no bullet


def stated_answer(text: str) -> str | None:
    """What follows the last `The answer is`, or the like."""
    statements = list(STATEMENT.finditer(text))
    return text[statements[-1].end() :] if statements else None


def without_denied_numbers(text: str) -> str:
    """A text without the numbers that it rules out, such as the 5 of `It is 7, not 5`."""
    return _DENIED_NUMBER.sub("not", text) if "ot " in text else text


def _boxes(text: str) -> list[tuple[int, int]]:
    boxes: list[tuple[int, int]] = []
    opened: list[re.Match[str]] = []
    for found in _BOX_OR_BRACE.finditer(text):
        if found["box"] or found[0] == "{":
            opened.append(found)
        elif found[0] == "}" and opened and (opening := opened.pop())["box"]:
            boxes.append((opening.end(), found.start()))
    return boxes
