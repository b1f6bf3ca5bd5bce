"""The letter that an answer to a multiple-choice question picks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from evalstack.tasks.text.answers import STATEMENT, marked_answer
from evalstack.tasks.text.words import normalized, plain_typography, terms

_DRESSING = re.compile(r"\\(?:text|math)[a-z]{0,4}|\\[()\[\]]|[*_`${}\"]|^#+ ", re.MULTILINE)
_NOUN = r"(?i:option|choice|letter|选项) ?"
_END = r"(?![A-Za-z\d+#À-ɏ]|['.-][A-Za-z\d])"  # not the start of Berlin, B12, C++, I'm, D.C. or X-ray
_ALONE = re.compile(rf"(?:{_NOUN})?[(\[]?([A-Za-z])[)\]]?[.。:!]?")
_LISTED = re.compile(
    rf"^[ -]*(?:{_NOUN})?(?:\(?([A-Za-z])\)|\[([A-Z])\]|(?!I \()([A-Z])(?:[.:] |、| - | ?\(| because |, (?![A-Z]\b)))",
    re.M,
)
_LETTER = re.compile(
    rf"""\s*(?:(?:clearly|therefore|definitely|probably|likely),?\ )?(?:{_NOUN.replace(" ", "[ ]")})?[(\[]?
    (?: (?!(?:A|I)\ (?!because|since|as\b|is\b|and\b|or\b)[a-z])([A-Z]){_END}   # `A` and `I` are words too
      | ([a-z])(?=[)\]]|\.?[ \r]*$) )[)\]]?""",
    re.VERBOSE | re.MULTILINE,
)
_SECOND_LETTER = re.compile(
    rf"(?:[ ,]*(?:or|and|[/&;+或和、]|but (?:it )?(?:could|might|may)(?: also)? be)"
    rf"(?: maybe| possibly)? *(?:{_NOUN})?\(?(?!I )[A-Z]{_END}"
    rf"|[, ] *\(?[A-Z]\)?(?:[.,]| and| or|$)|[^\n.]{{0,60}} or \(?[A-Z]\))",
    re.MULTILINE,
)
_CHOOSING = re.compile(
    r"(?<!wrong )(?<!incorrect )\b(?:option|choice) is\b:?|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b"
    r"|^(?:so,? |then )?it(?: is|'s)\b|\b(?:think|believe|actually|so|wait|but),? it(?: is|'s)\b"
    r"|\b(?:actually,? no|no,? wait|wait,? no)[,:]"
    r"|\banswer -|^选|故选|我选择?",
    re.IGNORECASE,
)
_AFFIRMED = re.compile(
    r"(?<![\w'(])(?<!or )(?<![A-Z)] and )\(?([A-Z])\)? is (?:the |my )?(?:correct|right|best|answer)\b(?!\?)"
)
_SUPPOSING = re.compile(
    r"(?:\b(?:if|whether|suppose|assume|doubt)|(?:n't|\bnot) (?:think|believe|sure)) [\w ']*\Z", re.IGNORECASE
)
_NONE = re.compile(r"\s*(?:none|neither)\b", re.IGNORECASE)
# A letter that begins a name picks no choice: C. elegans, D minor, B cells.
_IN_A_NAME = re.compile(
    r"""\b([A-Z])(?:\.\ (?=(?:coli|elegans|aureus|cerevisiae|melanogaster|pylori|difficile|diff|subtilis|thaliana
        |sapiens|erectus|rex|albicans|aeruginosa|falciparum|tuberculosis|botulinum|cereus|anthracis|pombe|pneumoniae|influenzae|cholerae|pyogenes)\b)
    | \ (?=(?:cells?|lymphocytes?|vitamins?|major|minor|sharp|flat)\b))""",
    re.VERBOSE,
)
_INITIAL = re.compile(r"[A-Z]\.? (?=\w)")
_ON_ITS_LINE = r"^[ \t*-]*\(?([A-Za-z]){}\**[ \t]*(\S.*?)\r?$"
_FORMS_OF_A_CHOICE = (
    re.compile(_ON_ITS_LINE.format("[.)、]"), re.MULTILINE),
    re.compile(r"(?<!\S)\(?([A-Za-z])\) ((?:(?! \(?[A-Za-z]\) )[^\n])+)"),
    re.compile(_ON_ITS_LINE.format(":"), re.MULTILINE),  # last, since `A:` and `B:` may be the speakers of a dialogue
)
_BRACKETED = re.compile(r"(?<!\S)\(([A-Z])\)")


def chosen_letter(text: str, choices: Sequence[str] = ()) -> str | None:
    """The capital letter that a text settles on. None where it names none, or several.

    A marked answer counts first, then the last that a sentence states, then a letter that opens or ends the text.
    A choice's own text stands for its letter.
    """
    text = _DRESSING.sub("", plain_typography(marked_answer(text) or text)).strip()
    letter = _letter_in(text, choices)
    return None if letter and _names_another_choice(text, letter, choices) else letter


def listed_choices(question: str) -> list[str]:
    """The choices that a question lists under letters. Of several lists, as after worked examples, the last."""
    choices: list[str] = []
    text = plain_typography(question)
    for pattern in _FORMS_OF_A_CHOICE:
        run: list[str] = []
        for found in pattern.finditer(text):
            run = [] if found[1] in "Aa" else run
            if found[1].upper() == ascii_uppercase[len(run) : len(run) + 1]:
                run.append(found[2].strip(" ,;"))
                choices = run if len(run) > 1 else choices
        if choices:
            break
    return choices


def _names_another_choice(text: str, letter: str, choices: Sequence[str]) -> bool:
    """As `A. Lincoln` does where A is Washington and B is Abraham Lincoln."""
    names = {each: set(terms(choice)) for each, choice in zip(ascii_uppercase, choices, strict=False)}
    beside = re.findall(rf"(?<![\w.]){letter}[.):] ([^\n]{{1,200}})", text)
    said = set(terms(beside[-1])) if beside else set()
    return bool(said) and not said <= names.get(letter, set()) and any(said <= name for name in names.values())


def _letter_in(text: str, choices: Sequence[str]) -> str | None:
    text, choices = _with_names_joined(text, choices), [_with_names_joined(choice, choices) for choice in choices]
    if letter := _whole(text, choices):
        return letter
    ends = sorted((found.end() for words in (STATEMENT, _CHOOSING) for found in words.finditer(text)), reverse=True)
    for end in ends:
        if _SUPPOSING.search(text, max(end - 40, 0), end):
            continue
        if letter := _whole(text[end : end + 1000].strip().partition("\n")[0], choices):
            return letter
        if found := _LETTER.match(text, end):
            is_open = text.startswith("?", found.end()) or _SECOND_LETTER.match(text, found.end())
            return None if is_open else (found[1] or found[2]).upper()
        if _NONE.match(text, end):
            return None
    if affirmed := set(_AFFIRMED.findall(text)):
        return affirmed.pop() if len(affirmed) == 1 else None
    return _leading_or_last(text)


def _with_names_joined(text: str, choices: Sequence[str]) -> str:
    """`C. elegans` as one word, and likewise each choice that opens with an initial, such as `B. F. Skinner`."""
    initials = [_INITIAL.match(choice) for choice in choices]
    is_lettered = all(found and found[0][0] == letter for found, letter in zip(initials, ascii_uppercase, strict=False))
    for found in filter(None, () if is_lettered else initials):
        text = text.replace(found.string, re.sub(r"\b([A-Z])\.? ", r"\1", found.string))
    return _IN_A_NAME.sub(r"\1", text)


def _whole(text: str, choices: Sequence[str]) -> str | None:
    if found := _ALONE.fullmatch(text.strip()):
        return found[1].upper()
    answer = normalized(text, "default")
    equal = [
        letter
        for letter, choice in zip(ascii_uppercase, choices, strict=False)
        if answer and answer == normalized(_DRESSING.sub("", choice), "default")
    ]
    return equal[0] if len(equal) == 1 else None


def _leading_or_last(text: str) -> str | None:
    """A letter that has the first or last line to itself, or else the only choice that is listed."""
    lines = text.splitlines() or [""]
    alone = {found[1].upper() for line in lines if (found := _ALONE.fullmatch(line.strip()))}
    if alone:
        is_outer = any(_ALONE.fullmatch(line.strip()) for line in (lines[0], lines[-1]))
        return alone.pop() if len(alone) == 1 and is_outer else None
    listed = list(_LISTED.finditer(text))
    if not listed and len(bracketed := list(_BRACKETED.finditer(text))) == 1:  # as in `Mars (B).`
        is_last = text[bracketed[0].end() :] in ("", ".") and not re.search(r"\bnot\b|n't|\bor\b", lines[-1])
        return bracketed[0][1] if is_last else None
    if len(listed) != 1 or _SECOND_LETTER.match(text, listed[0].end()):
        return None
    line = text[listed[0].end() :].partition("\n")[0]
    if re.search(r"(?<!\S)\(?[A-Za-z]\) |\b(?:is (?:wrong|incorrect|not (?:correct|right)))\b", line):
        return None  # the choices on one line, or one that is ruled out
    return "".join(filter(None, listed[0].groups())).upper()
