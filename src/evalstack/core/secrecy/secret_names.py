"""What a name and the look of a value say about whether the value is a secret."""

import os
import re
from enum import IntEnum
from typing import Any

AUTHORIZATION = re.compile(r"bearer [^\s{]{8,}|basic (?=\S*[\d=])[\w+/=]{8,}", re.IGNORECASE)
SESSION_COOKIE = re.compile(
    r"sess|sid$|auth(?!or)|token|jwt|[cx]srf|login|logged|remember|aspnet|affinity|^awsalb|^_*cf_|^_ga", re.IGNORECASE
)
_STAGES = r"([-_.]?\d++|[-_.](prod(uction)?|stag(e|ing)|dev|test|qa|uat|live|local|ci|old|new|r[ow]|admin))*"
_NAMES = re.compile(
    r"(^|[-_.])(((api|access|secret|private)?key|api[-_]?keys|(api|access|auth)?token|bearer|secret"
    r"|credentials?|auth(orization|_string)?|sig(nature)?|cookie|jwt)(_id)?"
    r"|([a-z]*passw(or)?d|passphrase|pwd?"
    r"|(db|database|[a-z]*sql|pg|postgres|mongo|redis|smtp|e?mail|s?ftp|ldap|admin|root|auth|login)[-_.]?pass)"
    rf"(_id|{_STAGES}))$"
)
# These may as well name a role, a field or a sign-off.
_NAMES_OF_LOGINS = re.compile(r"(^|[-_.])(auth(orization)?|credentials?|cookie)(_id)?$|^(key|secret)(_id)?$")
_NAMES_OF_SIGNATURES = re.compile(r"(^|[-_.])sig(nature)?(_id)?$")
_NAMES_OF_SETTINGS_TOO = re.compile(
    r"(?<!api)(?<!access)(?<!secret)(?<!private)(?<!auth)(?<!bearer)[-_.](key|token)(_id)?$"
)
_QUALIFIED = re.compile(r"(^|[-_.])(?:(api_?key)|secret|password|key|token)([-_.]|\d)|[-_.](pat|pass|sas)$|^pass$")
_QUALIFIED_PASSWORD = re.compile(r"(^|[-_.])([a-z]*passw(or)?d|pass(code|phrase)?|pwd?|secret)([-_.]|\d|$)")
_ABOUT_A_SECRET = re.compile(r"[-_.](file|path|dir|ur[il]|endpoint|name|header|field|type|env|arn|alg\w*|expir\w*)$")
_PASS_OF_A_SERVICE = re.compile(  # and not a round of work, or a verdict
    r"(?!(.*_)?(first|second|third|last|final|one|two|single|multi|must|should|min|max|all|on|to)_pass$).+_pass"
)
_HOLDS_KEYS = re.compile(r"(^|[-_.])(headers?|cookies?|creds)([-_.]|$)")
_WORD_START = re.compile(r"(?<=[a-z\d])(?=[A-Z])")
_KEY_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}|\S{24,}")
_PASSWORD_LIKE = re.compile(r"(?![$€£][\d.,]+/)(?=.*[A-Za-z])(?=.*[\d!#$%&*])\S{6,}")  # unlike $10/month
_IN_WORDS = re.compile(r"[A-Za-z\d]+([-_./:]+[A-Za-z\d]+){2,}|[a-z\d]+[-_./:][a-z\d]+|\w+://.*")  # gpt-4o-mini
_ONE_TOKEN = re.compile(r"(\w+ )?[^\s{]+")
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


def looks_like_a_password(text: str) -> bool:
    """Whether a text is one word of letters with digits or signs, and not made up as the names of things are."""
    return bool(_PASSWORD_LIKE.fullmatch(text)) and not _IN_WORDS.fullmatch(text)


def could_be_a_secret(text: str) -> bool:
    """Whether a text looks like a key or a password."""
    return looks_like_a_key(text) or looks_like_a_password(text)


def is_a_path(text: str) -> bool:
    """Whether a text only says where a secret is kept, as GOOGLE_APPLICATION_CREDENTIALS does."""
    return text.startswith(("/", "~/")) and os.path.lexists(os.path.expanduser(text))  # noqa: PTH111


def looks_random(text: str) -> bool:
    """Whether a text holds a stretch that a machine must have made, such as a token or a UUID."""
    return bool(_RANDOM.search(text[:500]))


def names_a_secret(name: str) -> bool:
    """Whether a name, such as `api_key`, `clientSecret` or `X-Auth-Token`, says that its value is a secret."""
    return bool(_NAMES.search(_in_words(name)))


def holds_keys(name: str) -> bool:
    """Whether a variable's name, such as `OTEL_EXPORTER_OTLP_HEADERS`, says that what is random in it is a key."""
    return names_a_secret(name) or bool(_HOLDS_KEYS.search(_in_words(name)))


def secrecy(name: str, value: Any) -> Secrecy:
    """How secret a value is that stands in a free-form place, such as a request's body."""
    text, words = str(value), _in_words(name)
    if value is None or isinstance(value, bool) or "{{" in text:
        return Secrecy.SETTING
    is_named = bool(_NAMES.search(words))
    if is_named and not _NAMES_OF_SETTINGS_TOO.search(words):
        return Secrecy.IN_DOUBT if isinstance(value, dict | list) else _under_a_secrets_name(words, text)
    if not is_named and _ABOUT_A_SECRET.search(words):
        return Secrecy.SETTING
    qualified = _QUALIFIED.search(words)  # OPENAI_API_KEY_PROD
    if (is_named or qualified) and looks_like_a_key(text):
        return Secrecy.CREDENTIAL if (qualified and qualified[2]) or looks_random(text) else Secrecy.IN_DOUBT
    is_password = isinstance(value, str) and _QUALIFIED_PASSWORD.search(words) and looks_like_a_password(text)
    return Secrecy.IN_DOUBT if is_password else Secrecy.SETTING


def _under_a_secrets_name(words: str, text: str) -> Secrecy:
    is_signature = _NAMES_OF_SIGNATURES.search(words)
    if not (is_signature or _NAMES_OF_LOGINS.search(words)):
        return Secrecy.CREDENTIAL
    if looks_random(text) and _ONE_TOKEN.fullmatch(text) and not words.endswith("_id"):
        return Secrecy.CREDENTIAL
    return Secrecy.SETTING if is_signature and not could_be_a_secret(text) else Secrecy.IN_DOUBT


def secrecy_of_sent(name: str, value: str) -> Secrecy:
    """How secret the value of a header or a variable is. There, a token or a login is hardly ever a setting."""
    words, level = _in_words(name), secrecy(name, value)
    is_login = AUTHORIZATION.fullmatch(value) or (level and _NAMES_OF_LOGINS.search(words))
    if is_login or (words.endswith("token") and looks_like_a_key(value)):
        return Secrecy.CREDENTIAL
    is_joined = words.endswith(("key", "secret", "_keys", "_tokens")) and looks_random(value)  # OPENAIKEY
    is_password = _PASS_OF_A_SERVICE.fullmatch(words) and "://" not in value
    return level or (Secrecy.IN_DOUBT if is_joined or is_password else Secrecy.SETTING)


def _in_words(name: str) -> str:
    return _WORD_START.sub("_", name).lower()
