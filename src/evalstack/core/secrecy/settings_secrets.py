"""Free-form settings, such as a request's body or a custom metric's options, as versions hash and store them.

A credential is in no hash, so that a new key is no change. Every other value counts, also where it is not stored.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import SecretStr

from evalstack.core.json_values.jsontext import encode
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.redaction import masked, with_texts
from evalstack.core.secrecy.secret_names import (
    AUTHORIZATION,
    SESSION_COOKIE,
    Secrecy,
    looks_like_a_key,
    looks_like_a_password,
    looks_random,
    secrecy,
    secrecy_of_sent,
)
from evalstack.core.secrecy.secrets import HIDDEN, KnownSecret

T = TypeVar("T")

_ORIGIN = re.compile(r"^https?://[^/?]*")
_PLAIN_ADDRESS = re.compile(r"https?://[^/?@\s]+(/[a-z]{1,12}\d{0,2})*/?")
_TRACING_HEADER = re.compile(
    r"trace|baggage|(^|-)b3(-|$)|span-?id|request-?id|correlation|session|idempotency", re.IGNORECASE
)
_PICKS_A_MODEL = re.compile(r"(model|deployment|variant|version)([-_]?(id|name))?$", re.IGNORECASE)  # X-Session-Model
_USER = re.compile(r"user[-_]?(name)?|login|email", re.IGNORECASE)
_MAY_BE_LOOKED_FOR = ("key", "token", "secret")  # an option so named may be what a metric looks for in an answer
_SHORTEST_WITHIN_A_TEXT = 4

_variables: dict[str, str] = {}  # the name of the variable that each value came from


def note_variable(name: str, value: str) -> None:
    """Note that a spec has used `${name}`, so that its value is stored under that name and not as it is."""
    secrets.remember_variable(name, value)
    if value and not _PLAIN_ADDRESS.fullmatch(value):
        queried = (item for _, item in parse_qsl(value.partition("?")[2]) if looks_like_a_key(item))
        forms = (value, secrets.without_passwords(value), secrets.without_credentials(value).rstrip("/"), *queried)
        _variables.update(dict.fromkeys((form for form in forms if form), name))


def remember_variables_in(text: str) -> None:
    """Make known the variables' values in a free-form text, where a variable of any name may hold a key."""
    for value, name in list(_variables.items()):
        hidden = _ORIGIN.sub("", value)  # an error is of little use without the host
        if looks_like_a_key(hidden) and value in text:
            secrets.remember(hidden, name, Secrecy.SETTING)


def hashed_settings(settings: Any, *, are_options: bool = False) -> Any:
    """Settings as a version's hash covers them.

    A value under a name such as `api_key` is left out, and becomes a known secret.
    """
    _remember_named_value(settings)
    if isinstance(settings, list):
        return [hashed_settings(item, are_options=are_options) for item in settings]
    if isinstance(settings, dict):
        is_login = any(_USER.fullmatch(str(name)) for name in settings)  # elsewhere, `pass` may be a verdict
        meant = {"pass": "password"} if is_login and isinstance(settings.get("pass"), str) else {}
        return {name: _hashed_setting(meant.get(name, str(name)), item, are_options) for name, item in settings.items()}
    if not isinstance(settings, str):
        return settings
    remember_variables_in(settings)
    secrets.remember_keys_within(settings, "key")
    passwords = secrets.passwords_in(settings)
    for password in passwords:
        secrets.remember(password, "password")
    settings = secrets.without_passwords(settings) if passwords else settings
    return settings if are_options else _credentials(secrets.known()).sub(HIDDEN, settings)


def _remember_named_value(item: Any) -> None:
    """An item in a list of settings, such as `{name: api_key, value: ...}` or a pair. Its value stays in the hash."""
    if isinstance(item, dict):
        said = {str(key).lower(): value for key, value in item.items()}
        item = [said.get("name") or said.get("key"), said.get("value")]
    match item:
        case [str(name), str(value)] if looks_random(value) and header_secrecy(name, value):
            secrets.remember(value, name, Secrecy.IN_DOUBT)


def _hashed_setting(name: str, value: Any, is_option: bool) -> Any:
    if isinstance(value, SecretStr):
        value, level = value.get_secret_value(), Secrecy.CREDENTIAL
    elif is_option and name == "key" and not looks_like_a_key(str(value)):
        level = Secrecy.SETTING
    else:
        level = Secrecy.CREDENTIAL if AUTHORIZATION.fullmatch(str(value)) else secrecy(name, value)
    if isinstance(value, str):
        secrets.remember_oracle_login(name, value)
    if not level:
        return hashed_settings(value, are_options=is_option)
    if isinstance(value, dict | list):
        return _hashed_group(name, value)
    secrets.remember(str(value), name, level)
    counts = level == Secrecy.IN_DOUBT or (is_option and name in _MAY_BE_LOOKED_FOR)
    return _counted(str(value), 6) if counts else HIDDEN


def _hashed_group(name: str, group: dict[Any, Any] | list[Any]) -> str:
    """What stands under a name such as `auth` is hidden whole. All of it counts but the credentials within."""

    def remembered(text: str) -> str:
        if looks_like_a_password(text):
            secrets.remember(text, name, Secrecy.IN_DOUBT)
        elif looks_like_a_key(text):
            secrets.remember(text, name, Secrecy.SETTING)
        return text

    is_list = isinstance(group, list)
    hashed = [_hashed_setting(name, item, False) for item in group] if is_list else hashed_settings(group)
    return _counted(encode(with_texts(hashed, remembered), canonical=True).decode(), 6)


def hashed_address(url: str) -> str:
    """An address as a version's hash covers it: without its key, wherever in the address that stands."""
    remember_variables_in(url)
    address = _credentials(secrets.known()).sub(HIDDEN, secrets.without_credentials(url))
    for name, value in parse_qsl(url.partition("?")[2]):
        if secrecy(name, value) == Secrecy.IN_DOUBT:
            address += f"{'&' if '?' in address else '?'}{name}={_counted(value, 6)}"
    return address


def hashed_headers(headers: Mapping[str, SecretStr]) -> dict[str, dict[str, str]]:
    """The headers that a version's hash covers: those that can change a reply, such as `X-Model`.

    Where there are none, nothing is added to the version.
    """
    deciding = {}
    for name, given in headers.items():
        value = given.get_secret_value()
        if name.lower() == "cookie":
            if cookies := _deciding_cookies(value):
                deciding["cookie"] = _counted("; ".join(cookies), 16)
        elif header_secrecy(name, value) != Secrecy.CREDENTIAL and not _is_named_so(_TRACING_HEADER, name):
            public = _credentials(secrets.known()).sub(HIDDEN, value)
            if public != HIDDEN:
                deciding[name.lower()] = _counted(public, 16)
    return {"headers": deciding} if deciding else {}


def _deciding_cookies(header: str) -> list[str]:
    """Those that are no credential and no session's id. One of an unknown name may pick the model, and so counts."""
    pairs = (cookie.partition("=") for cookie in header.split(";"))
    return sorted(
        f"{name.strip()}={_credentials(secrets.known()).sub(HIDDEN, value.strip())}"
        for name, equals, value in pairs
        if equals
        and secrecy_of_sent(name.strip(), value.strip()) != Secrecy.CREDENTIAL
        and not any(_is_named_so(pattern, name.strip()) for pattern in (_TRACING_HEADER, SESSION_COOKIE))
    )


def _is_named_so(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.search(name)) and not _PICKS_A_MODEL.search(name)


def header_secrecy(name: str, value: str) -> Secrecy:
    """How secret a header's value is."""
    return secrecy_of_sent(name.lower().removeprefix("x-"), value)


def stored_settings(hashed: T) -> T:
    """Settings as they are stored: what came from a variable stands there by its name, with a fingerprint."""

    def by_name(value: str) -> str:
        return f"${{{_variables[value]}}}#{secrets.fingerprint(value)}"

    def named(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: named(inner) for name, inner in item.items()}
        if isinstance(item, list):
            return list(map(named, item))
        if isinstance(item, str):
            return by_name(item) if item in _variables else within.sub(lambda found: by_name(found[0]), item)
        return by_name(str(item)) if within.fullmatch(str(item)) else item

    within = secrets.pattern_of(
        KnownSecret(value, "", False) for value in _variables if len(value) >= _SHORTEST_WITHIN_A_TEXT
    )
    stored: T = masked(named(hashed))
    return stored


def _counted(value: str, digits: int) -> str:
    return f"[secret {sha256(value.encode(errors='replace')).hexdigest()[:digits]}]"


@lru_cache(maxsize=1)
def _credentials(known: frozenset[KnownSecret]) -> re.Pattern[str]:
    return secrets.pattern_of(secret for secret in known if secret.is_credential and looks_like_a_key(secret.value))
