"""The mathematical expression that a text gives as its answer, as LaTeX."""

import re

from evalstack.tasks.text.answers import marked_answer, stated_answer, without_denied_numbers

_FUNCTIONS = "sqrt|pi|sin|cos|tan|log|ln|exp"
_UNITS = "[cmk]m|[km]g|ml|ft|lb|st|nd|rd|th"
_DELIMITED = r"\$\$[^$]{1,1000}\$\$|\$(?:\\.|[^$\n\\]){1,1000}\$(?!\d)|\\\(.{1,1000}?\\\)|\\\[.{1,1000}?\\\]"
# A stretch of mathematics within prose. A word, a colon or the end of a sentence ends it; `or` joins two answers.
_STRETCH = re.compile(
    rf"""(?: {_DELIMITED}
        | \\(?:text|begin|end|math)[a-z]*\{{[^{{}}]*\}} | \\[A-Za-z]+ | \\.
        | (?<![^\W\d_])(?:{_FUNCTIONS}|[A-Za-z](?!')|[a-z]{{2,3}}(?=\^|\ ?[+=]))(?![^\W\d_])
        | (?<=\d)(?!{_UNITS})[a-z]{{2,3}}\b
        | (?<=[^\s,]),?\ (?:or|and)\ (?=[-$\\\d]|[a-z]\ ?=)
        | [.:](?=\d) | [\d\ +*/^_=<>()\[\]{{}}|,%!°√π∞≤≥±×÷·−²³-] )+""",
    re.VERBOSE | re.DOTALL,
)
_IS_MATHEMATICS = re.compile(r"[\d\\$π∞]|\w ?[+*/^=] ?\w|\bpi\b")
_PLAIN_FORMS = [
    (r"(?<!\\)\$|(?<!\\)\\[()\[\]]", ""),
    (r"(?<=[\w)]) ?\*\* ?(?=[\w(-])", "^"),
    (r"\^(\d{2,}|-\d+)", r"^{\1}"),
    (r"\^\(([^()]*)\)", r"^{\1}"),
    (r"(?:\\?sqrt|√) ?\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}"),
    (r"√ ?([\d.]+|\w)", r"\\sqrt{\1}"),
    (rf"(?<![\\A-Za-z])({_FUNCTIONS})(?![A-Za-z])", r"\\\1"),
    (r",? (?:or|and) (?![^{}]*\})", ", "),
    # A unit is a word or a text after the value. A single letter, as in `2m`, is a variable.
    (r"(?<=[\w}) ,;])\\(?:text|mbox|mathrm)\{(?![^{}]*(?:illion|thousand|\bor\b))[^{}\d]*\}(?:\^\{?\d\}?)?\.?$", ""),
    (rf"(?<=\d)(?: (?!\w*illion|thousand)(?:[a-z]{{3,}}|m)| ?(?:{_UNITS}))(?:\^\{{?\d\}}?)?\.?$", ""),
    (r"\\[,; ]\s*$", ""),
    (r"(?<=\d) (?=\d{3}\b)", ""),
    (r"(?<=\d) (?=\d+(?![\d/]))", ", "),
    (r"(?<=\d)[eE]([-+]?\d+)", r"\\times 10^{\1}"),
]
_SYMBOLS = str.maketrans(
    {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "±": r"\pm ", "×": r"\times ", "·": r"\cdot "}
    | {"÷": "/", "−": "-", "²": "^2", "³": "^3", "°": r"^\circ"}
)
_LOOKED_AT = 20_000  # characters at the end of a text
_LONGEST = 2_000


def final_expression(text: str) -> str | None:
    """The marked answer, else the first expression after `The answer is`, else the last expression."""
    answer = marked_answer(text)
    if answer is None:
        text = without_denied_numbers(_without_bold(text[-_LOOKED_AT:])).strip()
        stated = _expressions(stated_answer(text) or "")[:1]
        is_bare = re.fullmatch(r"[^\s:]+", text) and text.isascii()  # such as `xy`, which reads as a word
        answer = text if is_bare else next(reversed(stated or _expressions(text)), None)
    if answer is None or len(answer) > _LONGEST:
        return None
    answer = _without_bold(answer)
    for pattern, latex in _PLAIN_FORMS:
        answer = re.sub(pattern, latex, answer)
    return answer.translate(_SYMBOLS).strip().rstrip(".") or None


def _without_bold(text: str) -> str:
    return re.sub(r"(?<![\w)])\*\*(?=\S)(.{1,500}?)\*\*(?![\w(])", r"\1", text)


def _expressions(text: str) -> list[str]:
    stretches = (re.sub(r"^[aI] (?=[\d$])|^= | [aI]$|\($", "", found.strip(" ,")) for found in _STRETCH.findall(text))
    # An exclamation mark after prose is no factorial.
    return [stretch.strip(" ,").rstrip("!") for stretch in stretches if _IS_MATHEMATICS.search(stretch)]
