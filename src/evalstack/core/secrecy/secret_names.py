"""What a name and the look of a value say about whether the value is a secret."""

import re
from enum import IntEnum
from typing import Any

_NAMES = re.compile(
    r"(^|[-_.])((api|access|secret|private)?key|api[-_]?keys|(api|access|auth)?token|bearer|secret|[a-z]*passw(or)?d"
    r"|passphrase|pwd|credentials?|auth(orization|_string)?|sig(nature)?|cookie|jwt)(_id)?$"
)
_NAMES_OF_SETTINGS_TOO = re.compile(
    r"(?<!api)(?<!access)(?<!secret)(?<!private)(?<!auth)(?<!bearer)[-_.](key|token)(_id)?$"
)
_QUALIFIED = re.compile(r"(^|[-_.])(?:(api_?key|secret|password)|key|token)([-_.]|\d)|[-_.](pat|pass)$")
_ABOUT_A_SECRET = re.compile(r"[-_.](file|path|dir|ur[il]|endpoint|name|header|field|type|env|arn|alg\w*|expir\w*)$")
_WORD_START = re.compile(r"(?<=[a-z\d])(?=[A-Z])")
_KEY_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}|\S{24,}")
_RANDOM = re.compile(
    r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}|^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$"
    r"|^(?=.*[a-z][A-Z])(?=.*[A-Za-z]\d+[A-Za-z])[\w+/=.~-]{20,}$"
)


class Secrecy(IntEnum):
    """How sure it is that a value is a secret, which decides whether it is shown and whether it is hashed."""

    SETTING = 0  # such as `sort_key: price`: shown, and counted in a version
    IN_DOUBT = 1  # such as `prompt_key: support-prompt-v2`: hidden, but counted
    CREDENTIAL = 2  # hidden, and a new one is no change


def looks_like_a_key(text: str) -> bool:
    """Whether a text is one word that is long enough, or mixed enough, to be a key."""
    return bool(_KEY_LIKE.fullmatch(text))


def looks_random(text: str) -> bool:
    """Whether a text holds a stretch that a machine must have made, such as a token or a UUID."""
    return bool(_RANDOM.search(text[:500]))


def names_a_secret(name: str) -> bool:
    """Whether a name, such as `api_key`, `clientSecret` or `X-Auth-Token`, says that its value is a secret."""
    return bool(_NAMES.search(_in_words(name)))


def secrecy(name: str, value: Any) -> Secrecy:
    """How secret a value is that stands in a free-form place, such as a request's body."""
    text, words = str(value), _in_words(name)
    if value is None or isinstance(value, bool) or "{{" in text:
        return Secrecy.SETTING
    if _NAMES.search(words):
        if not _NAMES_OF_SETTINGS_TOO.search(words):
            return Secrecy.CREDENTIAL
        is_plain = False
    elif (qualified := _QUALIFIED.search(words)) and not _ABOUT_A_SECRET.search(words):  # OPENAI_API_KEY_PROD
        is_plain = bool(qualified[2])
    else:
        return Secrecy.SETTING
    if not looks_like_a_key(text):
        return Secrecy.SETTING
    return Secrecy.CREDENTIAL if is_plain or looks_random(text) else Secrecy.IN_DOUBT


def secrecy_of_sent(name: str, value: str) -> Secrecy:
    """How secret the value of a header or a variable is. There, a token is hardly ever a setting."""
    words = _in_words(name)
    if words.endswith("token") and looks_like_a_key(value):
        return Secrecy.CREDENTIAL
    is_joined = words.endswith(("key", "secret", "_keys", "_tokens")) and looks_random(value)  # OPENAIKEY
    return secrecy(name, value) or (Secrecy.IN_DOUBT if is_joined else Secrecy.SETTING)


def _in_words(name: str) -> str:
    return _WORD_START.sub("_", name).lower()
