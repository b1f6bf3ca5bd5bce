"""Keys, headers and URL credentials are remembered here, so that no text that we keep or show holds them."""

import os
import re
from functools import cache
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

HIDDEN = "[secret]"
SECRET_NAME = re.compile(
    r"(^|[-_.])((api|access|secret|private)?key|(access|auth)?token|secret|passw(or)?d|pwd|credentials?"
    r"|auth(orization|_string)?|sig(nature)?|cookie)(_id)?$",
    re.IGNORECASE,
)
_MAY_BE_A_SETTING = re.compile(
    r"(?<!api)(?<!access)(?<!secret)(?<!private)(?<!auth)[-_.](key|token)(_id)?$", re.IGNORECASE
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s\"']+@")
_KEY_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}|\S{24,}")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}")
_known: set[str] = set()  # kept out of errors and logs
_keys: set[str] = set()  # and out of replies and versions too


def remember(secret: str, *, may_be_a_setting: bool = False) -> None:
    # An error may quote the token of `Bearer token` alone.
    parts = [part for part in (secret, *secret.split()[1:]) if len(part) >= 4]
    _known.update(parts)
    _keys.update(filter(_RANDOM_RUN.search if may_be_a_setting else _KEY_LIKE.fullmatch, parts))
    _pattern.cache_clear()


def remember_header(name: str, value: str) -> None:
    """An answer may rightly hold what `X-Tenant` or `Content-Type` does."""
    remember(value, may_be_a_setting=not SECRET_NAME.search(name))


def is_secret(name: str, value: Any) -> bool:
    """`sort_key: price` is a setting, whose change a version must show."""
    text = str(value)
    if not SECRET_NAME.search(name) or "{{" in text:
        return False
    return not _MAY_BE_A_SETTING.search(name) or bool(_KEY_LIKE.fullmatch(text))


def _is_in_doubt(name: str, value: Any) -> bool:
    """Such as `prompt_key: support-prompt-v2`, which could be a key or a setting."""
    is_surely_a_key = str(value) in _keys or _RANDOM_RUN.search(str(value)) or not _MAY_BE_A_SETTING.search(name)
    return is_secret(name, value) and not is_surely_a_key


def _remember_setting(name: str, value: Any) -> None:
    remember(str(value), may_be_a_setting=_is_in_doubt(name, value))


def _masked(name: str, value: Any) -> str:
    """A value in doubt is hidden too, but its change shows."""
    return f"[secret {sha256(str(value).encode()).hexdigest()[:6]}]" if _is_in_doubt(name, value) else HIDDEN


def remember_environment() -> None:
    """Providers' keys reach LiteLLM from the environment, without passing through a spec."""
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) and name != "PWD" and len(value) >= 8:
            remember(value)


def remember_url(url: str) -> None:
    parts = urlsplit(url)
    if credential := parts.password or parts.username:
        remember(credential)
        remember(unquote(credential))
    for name, value in parse_qsl(parts.query):
        if is_secret(name, value):
            _remember_setting(name, value)


def without_credentials(url: str) -> str:
    address, _, query = _URL_CREDENTIALS.sub("", url).partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    public = [(name, value) for name, value in pairs if not is_secret(name, value)]
    query = query if len(public) == len(pairs) else urlencode(public, safe="{} ")
    return f"{address}?{query}" if query else address


def public_address(url: str) -> str:
    """As a version may hold it: a service can take its key anywhere in an address."""
    address = _pattern(True).sub(HIDDEN, without_credentials(url))
    for name, value in parse_qsl(url.partition("?")[2]):
        if _is_in_doubt(name, value):
            address += f"{'&' if '?' in address else '?'}{name}={_masked(name, value)}"
    return address


def scrub(message: str) -> str:
    """An error or a log line without any secret."""
    return _pattern(False).sub(HIDDEN, _URL_CREDENTIALS.sub(f"{HIDDEN}@", message))


def scrub_content(value: Any) -> Any:
    """A reply without keys. A placeholder key such as `none` is also a word, and an answer must keep its words."""
    match value:
        case str():
            return _pattern(True).sub(HIDDEN, value)
        case dict():
            return {key: scrub_content(item) for key, item in value.items()}
        case list():
            return [scrub_content(item) for item in value]
    return value


def hidden_in(settings: Any) -> Any:
    """Settings as a version may hold them. A value under a name such as `api_key` becomes a known secret."""
    if isinstance(settings, list):
        return list(map(hidden_in, settings))
    if not isinstance(settings, dict):
        return scrub_content(settings)
    secret = {name: value for name, value in settings.items() if is_secret(name, value)}
    for name, value in secret.items():
        _remember_setting(name, value)
    return {name: _masked(name, value) if name in secret else hidden_in(value) for name, value in settings.items()}


@cache
def _pattern(keys_only: bool) -> re.Pattern[str]:
    choices = [
        re.escape(secret) if _KEY_LIKE.fullmatch(secret) else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for secret in sorted(_keys if keys_only else _known, key=len, reverse=True)
    ]
    return re.compile("|".join(choices) or r"\A(?!)")
