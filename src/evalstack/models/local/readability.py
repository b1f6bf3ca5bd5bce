"""Whether a local model can read a text. To a model, all text in a script that it lacks looks alike."""

import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache
from typing import Any

from evalstack.core.cases import excerpt

_WORD = r"\p{L}[\p{L}\p{M}]*"
_SYMBOL = r"\p{Greek}{1,2}"  # as in `2π` or `5 Ω`
# English vocabularies hold a script's commonest letters: under 100 tokens, or 500 of Chinese. Multilingual ones have
# from 270 up, and over 3,000 of Chinese or Korean.
_TOKENS_OF_A_KNOWN_SCRIPT = 200
_TOKENS_OF_A_SYLLABIC_SCRIPT = 1500
_SYLLABIC = ("CJK", "HANGUL")
_SMALLEST_VOCABULARY = 5000  # below it, a model reads letters or bytes, and its vocabulary tells nothing
_LETTERS_OF_A_NAME = 14
_SCRIPT_NAMES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}


def unreadable(tokenizer: Any, text: str) -> str | None:
    """Words that name the text, if most of its letters are unknown to the model or outside its scripts."""
    if text.isascii():
        return None
    import regex  # slow to import, and every spec loads this module

    words = [word for word in regex.findall(_WORD, text) if not regex.fullmatch(_SYMBOL, word)]
    lost = _lost_letters(tokenizer, words)
    scripts = Counter(_script(letter) for letters in lost for letter in letters)
    if 2 * scripts.total() <= sum(letter.isalpha() for word in words for letter in word) or _only_names(words, lost):
        return None
    script = scripts.most_common(1)[0][0]
    return f'the {_SCRIPT_NAMES.get(script, script.title())} letters of "{excerpt(text, 40)}"'


def _only_names(words: list[str], lost: list[str]) -> bool:
    """Whether a readable sentence holds a foreign name that outweighs it, as in `It is Фёдор Достоевский`."""
    readable = sum(not letters for letters in lost)
    uncapitalised = "".join(letters for word, letters in zip(words, lost, strict=True) if not word.istitle())
    if not uncapitalised:
        return readable > 0
    size = sum(3 if _script(letter) in _SYLLABIC else 1 for letter in uncapitalised)
    return readable > 1 and size <= _LETTERS_OF_A_NAME and not any(map(str.islower, uncapitalised))


def _lost_letters(tokenizer: Any, words: list[str]) -> list[str]:
    """Of each word, those that the model cannot read. Words go alone, or an emoji would make its neighbour unknown."""
    if not words:
        return []
    encoded = tokenizer(words, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    lost = []
    for word, tokens, spans in zip(words, encoded["input_ids"], encoded["offset_mapping"], strict=True):
        unknown_spans = (span for token, span in zip(tokens, spans, strict=True) if token == tokenizer.unk_token_id)
        unknown = {at for span in unknown_spans for at in range(*span)}
        lost.append(
            "".join(
                letter
                for at, letter in enumerate(word)
                if letter.isalpha() and (at in unknown or not _knows(tokenizer, _script(letter)))
            )
        )
    return lost


def _knows(tokenizer: Any, script: str) -> bool:
    if script == "LATIN" or (tokens := _tokens_by_script(tokenizer)) is None:
        return True
    return tokens[script] >= (_TOKENS_OF_A_SYLLABIC_SCRIPT if script in _SYLLABIC else _TOKENS_OF_A_KNOWN_SCRIPT)


@lru_cache(maxsize=8)
def _tokens_by_script(tokenizer: Any) -> Counter[str] | None:
    if len(tokenizer) < _SMALLEST_VOCABULARY:
        return None
    tokens = tokenizer.backend_tokenizer.decode_batch([[token] for token in range(len(tokenizer))])
    return Counter(
        script
        for token in tokens
        if not token.isascii()
        for script in {_script(letter) for letter in token if letter.isalpha()}
    )


@cache
def _script(letter: str) -> str:
    """The first word of a letter's name in Unicode, which is its script's."""
    plain = unicodedata.normalize("NFKC", letter)[0]
    return re.split("[ -]", unicodedata.name(plain, "UNKNOWN"))[0]
