"""The secrets that this process knows of, and errors and addresses without them.

`redaction` keeps them out of stored text, and `settings_secrets` out of versions.
"""

import os
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, wraps
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from evalstack.core.json_values.jsontext import dumps
from evalstack.core.secrecy.secret_names import (
    Secrecy,
    holds_keys,
    is_a_path,
    looks_like_a_key,
    looks_like_a_password,
    looks_random,
    names_a_secret,
    secrecy,
    secrecy_of_sent,
)
from evalstack.core.secrecy.secret_parts import keys_within

HIDDEN = "[secret]"
_LOGIN_WITH_A_SLASH = (  # as base64 has. What follows the colon is no port, and what precedes it no drive
    r"""(?:[^/\s"':@\[]{2,256})?:(?!\d{1,5}[/?#,;)\]]|[$<{])[^\s"'@]{1,256}@"""
)
_URL_CREDENTIALS = re.compile(rf"""(?<=://)(?:[^/\s"']+@|{_LOGIN_WITH_A_SLASH})""")
_PASSWORDS_IN_A_DSN = (  # each match ends with the password
    re.compile(r"\b(?:password|pwd|accountkey|sharedaccesskey)=(\{[^{}]{1,128}\}(?!\})|[^;&\s]+)", re.IGNORECASE),
    re.compile(r"""(?<![^\s"'=(])[\w.-]{1,64}:([^\s"']{1,128}?)(?=@(?:tcp|unix)\()"""),  # Go's, for MySQL
    re.compile(r"""(?<![^\s"'=(:])\w{1,64}/([^\s"'@]{1,128})(?=@(?://)?[\w.-]{1,255}:\d{2,5}[/:])"""),  # Oracle's
)
_ORACLE_LOGIN = re.compile(r"(?:jdbc:oracle:\w+:)?\w+/([^\s@]+)@\S+")
_NAMES_A_DATABASE = re.compile(r"dsn|oracle|database|conn|(^|_)db(_|$)", re.IGNORECASE)
_SPACED_PASSWORD = re.compile(r"\b(?:password|pwd) ?= ?([^;&\s]+)", re.IGNORECASE)  # in a spec it may be prose
_PASSWORD_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{8,}|\S{12,}")


@dataclass(frozen=True)
class KnownSecret:
    """A secret that this process has met. Every one is kept out of errors and logs."""

    value: str
    name: str  # of its variable, or else of its setting
    is_distinctive: bool  # and so kept out of answers too. A placeholder key such as `none` is also a word
    is_credential: bool = False  # a spec uses it as one
    is_in_spec: bool = True  # as opposed to the environment alone


_known: dict[str, KnownSecret] = {}
_snapshot: frozenset[KnownSecret] = frozenset()
_ADOPTING = threading.RLock()  # a user's function may set a variable in any thread


def known() -> frozenset[KnownSecret]:
    """All the secrets met so far. It is the same object until one is added, so that what derives from it is cached."""
    return _snapshot


def adopt(secrets: Iterable[KnownSecret]) -> None:
    """Add secrets to those known. Of two records of one value, the stricter treatment holds."""
    global _snapshot
    with _ADOPTING:
        for new in secrets:
            old = _known.get(new.value, new)
            _known[new.value] = merged = replace(
                old,
                is_distinctive=old.is_distinctive or new.is_distinctive,
                is_credential=old.is_credential or new.is_credential,
                is_in_spec=old.is_in_spec or new.is_in_spec,
            )
            if merged not in _snapshot:
                _snapshot = frozenset(_known.values())


def fingerprint(value: str) -> str:
    """A short hash that shows whether a secret has changed."""
    return sha256(value.encode(errors="replace")).hexdigest()[:8]


def remember(secret: str, name: str = "key", level: Secrecy = Secrecy.CREDENTIAL, *, is_in_spec: bool = True) -> None:
    """Make a secret known, so that it is hidden from now on.

    At the level `SETTING`, such as that of `X-Tenant`, an answer may rightly hold any value but a random one.
    """
    words = secret.split()  # an error may quote the token of `Bearer token` alone
    for part in (secret.strip(), *(word for word in words[1:] if len(words) == 2 or _PASSWORD_LIKE.fullmatch(word))):
        _remember_whole(part, name, level, is_in_spec)
    remember_keys_within(secret, name, is_secret=level > Secrecy.SETTING, is_in_spec=is_in_spec)


def remember_keys_within(text: str, name: str, *, is_secret: bool = False, is_in_spec: bool = True) -> None:
    """Make known the keys that a longer text holds. They still count in a version wherever the text does."""
    for key in keys_within(text, is_secret=is_secret):
        _remember_whole(key, name, Secrecy.IN_DOUBT, is_in_spec)


def _remember_whole(secret: str, name: str, level: Secrecy, is_in_spec: bool) -> None:
    name, is_credential = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII), level == Secrecy.CREDENTIAL
    is_distinctive = looks_like_a_key(secret) and (level > Secrecy.SETTING or looks_random(secret))
    is_named_so = is_credential or (level > Secrecy.SETTING and names_a_secret(name))
    is_distinctive |= is_named_so and bool(_PASSWORD_LIKE.fullmatch(secret))
    is_distinctive |= level > Secrecy.SETTING and len(secret) >= 8 and looks_like_a_password(secret)
    spellings = _spellings(secret) if is_distinctive else {secret}
    if len(secret) >= 4:
        adopt(KnownSecret(text, name, is_distinctive, is_credential and is_in_spec, is_in_spec) for text in spellings)


def _spellings(key: str) -> set[str]:
    """As it stands in an address, and in JSON, where PHP also escapes a slash and .NET a plus."""
    in_json = dumps(key)[1:-1]
    in_addresses = (quote(key, safe=safe, errors="replace") for safe in ("", "/"))
    return {key, *in_addresses, in_json, in_json.replace("/", r"\/"), in_json.replace("+", r"\u002B")}


def remember_variable(name: str, value: str, *, is_in_spec: bool = True) -> None:
    """Make known whatever secrets an environment variable holds."""
    if is_a_path(value):
        return
    level = secrecy_of_sent(name, value)
    if level or names_a_secret(name):
        remember(value, name, level, is_in_spec=is_in_spec)
    remember_keys_within(value, name, is_secret=holds_keys(name), is_in_spec=is_in_spec)
    for password in (*passwords_in(value), *filter(_PASSWORD_LIKE.fullmatch, _SPACED_PASSWORD.findall(value))):
        remember(password, name, is_in_spec=is_in_spec)
    remember_oracle_login(name, value, is_in_spec=is_in_spec)
    for key in _keys_in_address(value, is_webhook="hook" in f"{name} {value}".lower()):
        remember(key, name, Secrecy.IN_DOUBT, is_in_spec=is_in_spec)


def remember_oracle_login(name: str, value: str, *, is_in_spec: bool = True) -> None:
    """Without a port, only its name tells `user/password@host` from a model and its revision."""
    if _NAMES_A_DATABASE.search(name) and (login := _ORACLE_LOGIN.fullmatch(value)):
        remember(login[1], name, Secrecy.IN_DOUBT, is_in_spec=is_in_spec)


def _keys_in_address(text: str, *, is_webhook: bool) -> list[str]:
    """Clients quote an address in their errors. The end of a webhook's path is all that it takes to use it."""
    if not text.startswith(("http://", "https://")):
        return []
    address, _, query = text.partition("?")
    keys = [value for name, value in parse_qsl(query.replace("+", "%2B")) if names_a_secret(name)]
    path = address.rstrip("/").split("/")[3:] if is_webhook else []
    return list(filter(looks_like_a_key, [*keys, *path[-1:]]))


def remember_environment() -> None:
    """Make known the secrets in the environment, now and later: providers' keys do not pass through a spec."""
    _follow_environment()
    for name, value in os.environ.items():
        _remember_in_environment(name, value)


def _remember_in_environment(name: str, value: str) -> None:
    if name != "PWD" and (len(value) >= 8 or looks_like_a_password(value)):
        remember_variable(name, value, is_in_spec=False)


@cache
def _follow_environment() -> None:
    """A user's function may load a key during a call, and even drop it again before it returns.

    `os.environ` sets each variable through `os.putenv`, so this sees them all and costs a case nothing.
    """
    putenv = os.putenv

    @wraps(putenv, assigned=("__name__", "__qualname__", "__doc__"))
    def remembering(name: Any, value: Any, /) -> None:
        putenv(name, value)
        texts = (os.fsencode(text).decode(errors="replace") for text in (name, value))
        _remember_in_environment(*texts)

    remembering.__module__ = "os"  # where pickle finds it
    os.putenv = remembering


def remember_url(url: str) -> None:
    """Make known the login of an address, and the keys in its query."""
    parts = urlsplit(url)
    if credential := parts.password or parts.username:
        remember(credential, "password")
        remember(unquote(credential), "password")
    for password in passwords_in(url):  # urlsplit takes a slash in one for the start of the path
        remember(password, "password")
    for name, value in parse_qsl(parts.query.replace("+", "%2B")):
        if level := secrecy(name, value):
            remember(value, name, level)
        elif name == "code" and looks_random(value):  # the key of an Azure function
            remember(value, name, Secrecy.IN_DOUBT)


def passwords_in(text: str) -> list[str]:
    """The passwords of the addresses and connection strings in a text."""
    logins = (login.removesuffix("@").partition(":") for login in _URL_CREDENTIALS.findall(text))
    found = [password or user for user, _, password in logins if password or looks_random(user)]
    in_dsns = (password for pattern in _PASSWORDS_IN_A_DSN for password in pattern.findall(text))
    return list(dict.fromkeys([*found, *map(unquote, found), *in_dsns]))


def without_credentials(url: str) -> str:
    """An address without its login and without the keys in its query, fit to be shown and stored."""
    address, _, query = _URL_CREDENTIALS.sub("", url).partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    public = [(name, value) for name, value in pairs if not secrecy(name, value)]
    query = query if len(public) == len(pairs) else urlencode(public, safe="{} ")
    return f"{address}?{query}" if query else address


def without_passwords(text: str) -> str:
    """A text with the passwords of its addresses and connection strings hidden."""
    text = _URL_CREDENTIALS.sub(f"{HIDDEN}@", text)
    for pattern in _PASSWORDS_IN_A_DSN:
        text = pattern.sub(lambda found: found[0].removesuffix(found[1]) + HIDDEN, text)
    return text


def scrub(message: str) -> str:
    """An error or a log line without any secret."""
    return _any_secret(known()).sub(HIDDEN, _URL_CREDENTIALS.sub(f"{HIDDEN}@", message))


def pattern_of(secrets: Iterable[KnownSecret]) -> re.Pattern[str]:
    """A pattern that finds these secrets. One that could be an ordinary word is found only as a whole word."""
    choices = [
        re.escape(secret.value)
        if secret.is_distinctive or looks_like_a_key(secret.value)
        else rf"(?<![\w[]){re.escape(secret.value)}(?!\w)"
        for secret in sorted(secrets, key=lambda secret: len(secret.value), reverse=True)
    ]
    return re.compile("|".join(choices) or r"\A(?!)")


_any_secret = lru_cache(maxsize=1)(pattern_of)
